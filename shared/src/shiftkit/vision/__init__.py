"""Images in, embeddings out. Only `encoder`, `backends` and `device` import torch."""

"""Which vision-language model is asked, where, and at what price."""

from ..dataset.settings import Price, Section


class Asker(Section):
    model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """A transformers vision-language model, or the name that the server knows it by."""
    server: str = ""
    """An OpenAI-compatible address, such as "http://localhost:11434/v1". If empty, run it here."""
    price_in: Price = 0
    """Dollars for a million tokens in, and out."""
    price_out: Price = 0

"""The one review page and its server. A package gives the cards, and takes the verdicts."""

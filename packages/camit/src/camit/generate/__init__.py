"""Generates a given model in a given year, with LoRA on Stable Diffusion (appendix F)."""

"""People check the labels on a local page (appendix A.3, step 8)."""

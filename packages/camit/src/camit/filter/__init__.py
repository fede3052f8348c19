"""From raw photos to clean crops (appendix A.2). One file for each stage."""

"""Labels by the consensus of two teachers and two students (appendix A.3)."""

"""How good a bank is: matching against labels, summary figures, pictures and the report."""

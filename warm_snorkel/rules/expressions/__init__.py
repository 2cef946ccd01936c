"""The two sides of a comparison: their expressions, evaluated, differentiated and printed."""

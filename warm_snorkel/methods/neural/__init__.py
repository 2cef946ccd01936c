"""ASTRA and WeaSEL, which train networks."""

"""Active WeaSuL and Nashaat et al., on a label model fitted to the votes' covariance."""

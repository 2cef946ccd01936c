"""The HTTP server that Label Studio calls: routes, webhook events and start-up."""

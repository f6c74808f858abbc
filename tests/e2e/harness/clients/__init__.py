"""What talks to Perdure's server: chat clients and a browser."""

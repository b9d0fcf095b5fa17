"""Creates the initial config, and checks the services that a config depends on."""

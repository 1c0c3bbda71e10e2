"""YAML and overrides → a validated experiment → plain run specs."""

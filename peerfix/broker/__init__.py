"""MQTT: clients, brokers and their members, and the site that a broker serves."""

"""A site's devices and health in Home Assistant, by MQTT discovery."""

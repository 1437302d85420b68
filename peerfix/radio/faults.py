"""What can be wrong with Bluetooth, and how to mend it. The agent's log and `doctor` say the same."""

from peerfix.shared.errors import RadioError

START_BLUEZ = "Run `sudo apt install bluez` and `sudo systemctl enable --now bluetooth`."
JOIN_GROUP = "Run `sudo usermod -aG bluetooth $USER`, then log in again."
PLUG_IN = "Check that an adapter is plugged in; `bluetoothctl list` shows those that BlueZ has."
UNBLOCK = "Run `sudo rfkill unblock bluetooth`, then `bluetoothctl power on`."
FLIP_SWITCH = "Switch it on with the machine's wireless key or switch, or in its firmware settings."
POWER_ON = "Run `bluetoothctl power on`."
RESTART_BLUEZ = "If this lasts, run `sudo systemctl restart bluetooth`."
ALLOW_TERMINAL = "Switch Bluetooth on, and let this terminal use it in the system's privacy settings."
NEWER_ADAPTER = "It takes an adapter with Bluetooth 4 or later."
CHANGE_KERNEL = (
    "Raspberry Pi kernels 6.12.93 and 6.18.34 are reported to do so. Run `sudo apt update && sudo apt full-upgrade` "
    "and reboot, or go back to the kernel before. `journalctl -u bluetooth` has the kernel's reason."
)
OWN_ADAPTER = (
    "Stop that program (such as Home Assistant, `bluetoothctl` or an open Bluetooth settings window), "
    "or give peerfix an adapter of its own with --adapter."
)


class AdapterError(RadioError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.cause, self.remedy = cause, remedy


class RefusedError(AdapterError):
    """BlueZ passed the request on, and the kernel or the controller turned it down."""

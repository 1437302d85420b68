"""Virtual Bluetooth LE controllers on Linux's /dev/vhci, and the air between them.

A controller has legacy advertising only, as a Raspberry Pi's does. Sections are those of the Core specification,
volume 4, part E. It refuses what they forbid, and filters duplicates when the host asks for that.
"""

import itertools
import os
import random
import select
import struct
import threading
import time
from contextlib import suppress

SUCCESS, UNKNOWN_COMMAND, DISALLOWED, INVALID_PARAMETERS = 0x00, 0x01, 0x0C, 0x12
CONNECTABLE, NOT_CONNECTABLE = 0x00, 0x03  # ADV_IND and ADV_NONCONN_IND
PUBLIC, RANDOM = 0, 1
_COMMAND, _EVENT, _VENDOR = 0x01, 0x04, 0xFF
_COMMAND_COMPLETE, _LE_META, _ADVERTISING_REPORT = 0x0E, 0x3E, 0x02
_INTERVAL_UNIT = 0.625e-3  # s
_ANSWERS = {
    0x0C01: b"",  # Set Event Mask
    0x1001: struct.pack("<BHBHH", 8, 0, 8, 0xFFFF, 0),  # Read Local Version: 4.2, by no company
    0x1002: bytes(64),  # Read Local Supported Commands: none of the optional ones
    0x1003: bytes([0, 0, 0, 0, 0x60, 0, 0, 0]),  # Read Local Supported Features: LE, and no BR/EDR
    0x2001: b"",  # LE Set Event Mask
    0x2002: struct.pack("<HB", 27, 8),  # LE Read Buffer Size
    0x2003: bytes(8),  # LE Read Local Supported Features
    0x2007: b"\x00",  # LE Read Advertising Channel Tx Power
    0x2009: b"",  # LE Set Scan Response Data
    0x200F: b"\x08",  # LE Read Filter Accept List Size
    0x2010: b"",  # LE Clear Filter Accept List
    0x201C: b"\xff\xff\xff\xff\xff\x03\x00\x00",  # LE Read Supported States: all
}


class Beacon:
    advertising, kind, own_address_type = True, NOT_CONNECTABLE, PUBLIC

    def __init__(self, name, address, data, interval):
        self.name, self.address, self.data, self.interval = name, address, data, interval


class Controller:
    """Plugged in from its creation until `Air.unplug`."""

    def __init__(self, name, public_address):
        self.name, self._public_address = name, public_address
        self.broken = False
        """Refuse every advert."""
        self._reset(b"")
        self._handlers = {
            0x0C03: self._reset,
            0x2005: self._set_random_address,
            0x2006: self._set_advertising_parameters,
            0x2008: self._set_advertising_data,
            0x200A: self._set_advertising_enable,
            0x200B: self._set_scan_parameters,
            0x200C: self._set_scan_enable,
        }
        self._device = os.open("/dev/vhci", os.O_RDWR)
        os.write(self._device, bytes([_VENDOR, 0]))
        self.adapter = f"hci{int.from_bytes(os.read(self._device, 4)[2:], 'little')}"
        os.set_blocking(self._device, False)

    def fileno(self):
        return self._device

    @property
    def address(self):
        return self._random_address if self.own_address_type == RANDOM else self._public_address

    def answer(self):
        packet = os.read(self._device, 260)
        assert packet[0] == _COMMAND
        opcode = int.from_bytes(packet[1:3], "little")
        if opcode in self._handlers:
            result = bytes([self._handlers[opcode](packet[4:])])
        elif opcode == 0x1009:  # Read BD_ADDR
            result = bytes([SUCCESS]) + self._public_address
        else:
            result = bytes([SUCCESS]) + _ANSWERS[opcode] if opcode in _ANSWERS else bytes([UNKNOWN_COMMAND])
        self._send(_COMMAND_COMPLETE, b"\x01" + packet[1:3] + result)

    def hear(self, sender, level):
        """7.7.65.2, and the duplicate filter of 7.8.11."""
        source = bytes([sender.own_address_type]) + sender.address
        if not self.scanning or (self._filtering and source in self._reported):
            return
        self._reported.add(source)
        reports = [(sender.kind, sender.data)]
        if sender.kind != NOT_CONNECTABLE and self._active:
            reports.append((0x04, b""))  # SCAN_RSP
        for kind, data in reports:
            report = bytes([_ADVERTISING_REPORT, 1, kind]) + source + bytes([len(data)]) + data
            self._send(_LE_META, report + struct.pack("b", level))

    def _send(self, event, parameters):
        with suppress(OSError):  # the kernel takes nothing from an adapter that it has switched off
            os.write(self._device, bytes([_EVENT, event, len(parameters)]) + parameters)

    def _reset(self, _):
        self.scanning = self.advertising = self._filtering = self._active = False
        self.own_address_type = self._scan_address_type = PUBLIC
        self.kind, self.interval, self.data = CONNECTABLE, 1.28, b""
        self._random_address, self._reported = None, set()
        return SUCCESS

    def _set_random_address(self, address):
        """7.8.4"""
        if self.scanning or self.advertising:
            return DISALLOWED
        self._random_address = address
        return SUCCESS

    def _set_advertising_parameters(self, parameters):
        """7.8.5"""
        shortest, longest, kind, address_type = struct.unpack_from("<HHBB", parameters)
        if self.advertising:
            return DISALLOWED
        if not 0x20 <= shortest <= longest <= 0x4000:
            return INVALID_PARAMETERS
        self.interval, self.kind, self.own_address_type = shortest * _INTERVAL_UNIT, kind, address_type
        return SUCCESS

    def _set_advertising_data(self, parameters):
        """7.8.7"""
        self.data = parameters[1 : 1 + parameters[0]]
        return SUCCESS

    def _set_advertising_enable(self, parameters):
        """7.8.9"""
        if parameters[0] and (self.broken or self.address is None):
            return INVALID_PARAMETERS
        self.advertising = bool(parameters[0])
        return SUCCESS

    def _set_scan_parameters(self, parameters):
        """7.8.10"""
        if self.scanning:
            return DISALLOWED
        self._active, self._scan_address_type = bool(parameters[0]), parameters[5]
        return SUCCESS

    def _set_scan_enable(self, parameters):
        """7.8.11"""
        if parameters[0] and self._scan_address_type == RANDOM and self._random_address is None:
            return INVALID_PARAMETERS
        if not self.scanning:
            self._reported.clear()
        self.scanning, self._filtering = map(bool, parameters)
        return SUCCESS


class Air:
    """Carries each advert to every controller. `levels[receiver][transmitter]` is played in a loop."""

    def __init__(self, beacons, levels):
        self._beacons, self._controllers = beacons, []
        self._levels = {
            (receiver, transmitter): itertools.cycle(series)
            for receiver, heard in levels.items()
            for transmitter, series in heard.items()
        }
        self._unplugged = []
        threading.Thread(target=self._run, daemon=True).start()

    def plug_in(self, name, public_address):
        self._controllers.append(controller := Controller(name, public_address))
        return controller

    def unplug(self, controller):
        self._unplugged.append(controller)

    def _run(self):
        due, delays = {}, random.Random(0)
        while True:
            while self._unplugged:
                self._controllers.remove(controller := self._unplugged.pop())
                os.close(controller.fileno())
            senders = (*self._beacons, *self._controllers)
            for sender in senders:
                if time.monotonic() >= due.get(sender.name, 0):
                    due[sender.name] = time.monotonic() + sender.interval + delays.uniform(0, 0.01)  # advDelay
                    if sender.advertising:
                        self._carry(sender)
            pause = min(due[sender.name] for sender in senders) - time.monotonic()
            for controller in select.select(self._controllers, [], [], max(pause, 0))[0]:
                with suppress(BlockingIOError):  # the kernel has taken the command back
                    controller.answer()

    def _carry(self, sender):
        for receiver in self._controllers:
            if levels := self._levels.get((receiver.name, sender.name)):
                receiver.hear(sender, next(levels))

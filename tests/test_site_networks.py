"""The networks from `peerfix train`, each of which belongs to one site."""

from pathlib import Path

import onnx
import pytest
from support import ROOM

from peerfix import Channels, InputError, Paper

V1 = Path(__file__).parent / "stored/v1"

pytestmark = pytest.mark.parametrize(("method", "name"), [(Paper(), "ranges.onnx"), (Channels(), "shadows.onnx")])


def test_a_network_is_refused_on_another_site(method, name):
    method.require_site(ROOM)
    with pytest.raises(InputError, match=f"{name}: this model is of site"):
        method.with_model(V1 / name).require_site(ROOM)


def test_a_network_of_a_later_format_is_refused(method, name, tmp_path):
    model = onnx.load(V1 / name)
    model.metadata_props[0].value = '{"version": 2}'
    onnx.save(model, tmp_path / name)
    with pytest.raises(InputError, match="format version 2; upgrade peerfix"):
        method.with_model(tmp_path / name)

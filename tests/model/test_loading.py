import logging

import onnxruntime
import pytest
from msgspec.structs import replace

from streamgenre import Model, ModelError, classify_file
from streamgenre.model import providers, runtime
from streamgenre.model.file import DEFAULT_MODEL, write_model


@pytest.fixture
def variant(model, tmp_path):
    def write(*, head=model.file.head, **metadata):
        file = model.file._replace(metadata=replace(model.metadata, **metadata), head=head)
        write_model(file, tmp_path / "a.sgmodel")
        return tmp_path / "a.sgmodel"

    return write


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "format 99 needs a newer streamgenre"),
        ({"genres": ("a", "b")}, "do not match the labels"),
        ({"genres": ()}, "metadata is damaged"),
        ({"sample_rate": 22_050}, "does not run"),
        ({"head": b"junk"}, "does not run"),
    ],
)
def test_a_broken_model_is_refused_with_its_name_and_the_cause(change, cause, variant):
    with pytest.raises(ModelError, match=f"a.sgmodel: .*{cause}"):
        Model(variant(**change))


def test_one_flipped_bit_is_noticed(tmp_path):
    content = bytearray(DEFAULT_MODEL.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(ModelError, match="damaged"):
        Model(tmp_path / "a")


def test_a_model_of_genres_alone_gets_its_state_from_the_default(variant, model, music_wav):
    assert classify_file(music_wav, model=Model(variant(states=()))) == classify_file(
        music_wav, model=model
    )


def test_cuda_that_does_not_load_fails_if_demanded_and_warns_if_not(monkeypatch, caplog):
    real = onnxruntime.InferenceSession

    def always_on_the_cpu(graph, options, _, **more):
        return real(graph, options, [providers.CPU], **more)

    monkeypatch.setattr(onnxruntime, "InferenceSession", always_on_the_cpu)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [providers.CUDA])
    monkeypatch.setattr(providers, "has_nvidia_driver", lambda: True)
    with pytest.raises(ModelError, match=r"CUDA did not load.*extra 'cuda'"):
        Model(provider="cuda")
    with caplog.at_level(logging.WARNING):
        assert Model(provider="auto").provider == providers.CPU
    assert "running on the CPU" in caplog.text


@pytest.mark.parametrize(("streams", "expected"), [(1, providers.CPU), (50, providers.CUDA)])
def test_auto_keeps_the_provider_that_is_quicker_for_the_load(streams, expected, monkeypatch):
    real = providers.open_session

    def open_session(graph, provider, threads):
        session = real(graph, providers.CPU, threads)
        session.get_providers = lambda: [provider]
        return session

    monkeypatch.setattr(providers, "open_session", open_session)
    monkeypatch.setattr(providers, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(
        runtime, "_seconds_per_call", lambda x, n: n if x.provider == providers.CPU else 5
    )
    assert Model(provider="auto", streams=streams).provider == expected


def test_both_runtime_packages_together_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(onnxruntime, "__file__", str(tmp_path / "onnxruntime/__init__.py"))
    (tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    providers.require_one_runtime()
    (tmp_path / "onnxruntime-1.0.dist-info").mkdir()
    with pytest.raises(ModelError, match="pip uninstall onnxruntime onnxruntime-gpu"):
        providers.require_one_runtime()


def test_sessions_have_one_thread_and_do_not_spin(model):
    options = providers.open_session(model.file.head, providers.CPU, 1).get_session_options()
    assert options.intra_op_num_threads == 1
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"

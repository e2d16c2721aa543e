"""Tiny models with the signatures of SenseVoice, Parakeet and the PP-OCR recognisers, whose own weights tests cannot get.

Run as `stand_ins.py FOLDER SOUND...`, it writes random ones there, and what sherpa-onnx and kaldi-native-fbank make of
each sound.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto as Kind
from onnx import helper, numpy_helper

LANGUAGES = {"auto": 0, "zh": 3, "en": 4, "yue": 7, "ja": 11, "ko": 12, "nospeech": 13}
TAGS = [*LANGUAGES, "HAPPY", "SAD", "NEUTRAL", "Speech", "BGM", "Applause", "withitn", "woitn"]
FIRST_WORD = 1 + len(TAGS)
WORDS = [f"t{number}" for number in range(300)]


class Graph:
    def __init__(self, **inputs):
        self.inputs, self.nodes, self.constants = inputs, [], []

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = []
        for value in inputs:
            if not isinstance(value, str):
                value = np.asarray(value)
                value = value.astype("f") if value.dtype == "d" else value
                self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
                value = self.constants[-1].name
            names.append(value)
        made = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return made[0] if outputs == 1 else made

    def parrot(self, tokens, classes, length):
        """So many rows that give these tokens, three rows apart, and then blanks."""
        said = np.zeros(4000, int)
        said[1 : 3 * len(tokens) : 3] = tokens
        return self.op("Slice", np.eye(classes)[None, said], [0], length, [1])

    def save(self, file, outputs, **metadata):
        inputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in self.inputs.items()]
        outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs]
        graph = helper.make_graph(self.nodes, "stand-in", inputs, outputs, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        file.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, file)


def write_tokens(folder, pieces):
    (folder / "tokens.txt").write_text("".join(f"{piece} {number}\n" for number, piece in enumerate(pieces)))


def sense_voice(folder, says=None, quantised=False):
    """One that `says` a sentence always does, happily and over music. Unasked, it takes the language for Cantonese."""
    random, words = np.random.default_rng(1), says.split() if says else WORDS
    classes = FIRST_WORD + len(words)
    graph = Graph(x=Kind.FLOAT, x_length=Kind.INT32, language=Kind.INT32, text_norm=Kind.INT32)
    one_hot = lambda tag: np.eye(classes)[1 + TAGS.index(tag)] * 30  # noqa: E731
    by_number = np.zeros((16, 1, classes))
    for tag, number in [*LANGUAGES.items(), ("yue", 0), ("withitn", 14), ("woitn", 15)]:
        by_number[number] = one_hot(tag)

    def choose(*tags):
        """By the first row of the sound."""
        weights = sum(np.outer(random.normal(size=560), one_hot(tag)) for tag in tags)
        scores = graph.op("Abs", graph.op("MatMul", graph.op("Slice", "x", [0], [1], [1]), weights))
        return one_hot(tags[0])[None, None] if says else scores

    weights = random.normal(size=(560, classes))
    weights[:, 1:FIRST_WORD] = 0
    weights = (weights - weights.mean(axis=0)) * np.r_[3, np.ones(classes - 1)]
    if says:
        rows = graph.op("Cast", "x_length", to=Kind.INT64)
        logits = graph.op("Mul", graph.parrot(range(FIRST_WORD, classes), classes, rows), 30.0)
    elif quantised:
        x, _, zero = graph.op("DynamicQuantizeLinear", "x", outputs=3)
        product = graph.op("MatMulInteger", x, (weights * 8 + 120).astype("B"), zero, np.uint8(120))
        logits = graph.op("Cast", product, to=Kind.FLOAT)
    else:
        logits = graph.op("MatMul", "x", weights)
    language, digits = (graph.op("Gather", by_number, name) for name in ("language", "text_norm"))
    tags = [language, choose("HAPPY", "SAD", "NEUTRAL"), choose("BGM", "Speech", "Applause"), digits]
    listed = lambda numbers: ",".join(map(str, numbers))  # noqa: E731
    graph.save(
        folder / "model.onnx",
        [(graph.op("Concat", *tags, logits, axis=1), Kind.FLOAT)],
        **{f"lang_{code}": number for code, number in LANGUAGES.items()},
        **dict(lfr_window_size=7, lfr_window_shift=6, normalize_samples=0, with_itn=14, without_itn=15, vocab_size=classes),
        **dict(model_type="sense_voice_ctc", version=2, comment="stand-in"),
        neg_mean=listed(random.uniform(-14, -10, 560)),
        inv_stddev=listed(random.uniform(0.2, 0.3, 560)),
    )
    write_tokens(folder, ["<unk>", *(f"<|{tag}|>" for tag in TAGS), *(f"▁{word}" for word in words)])


def parakeet(folder):
    random, width, classes = np.random.default_rng(2), 16, len(WORDS) + 1
    graph = Graph(audio_signal=Kind.FLOAT, length=Kind.INT64)
    encoded = graph.op("Conv", "audio_signal", random.normal(size=(width, 128, 8)) / 20, strides=[8])
    graph.save(
        folder / "encoder.onnx",
        [(encoded, Kind.FLOAT), (graph.op("Div", "length", 8), Kind.INT64)],
        **dict(vocab_size=len(WORDS), feat_dim=128, normalize_type="per_feature", pred_rnn_layers=2, pred_hidden=width),
        **dict(subsampling_factor=8, model_type="EncDecRNNTBPEModel", url="a stand-in for parakeet-tdt", version=2),
    )
    graph = Graph(targets=Kind.INT32, target_length=Kind.INT32, first=Kind.FLOAT, second=Kind.FLOAT)
    token = graph.op("Gather", random.normal(size=(classes, width)), "targets")
    first = graph.op("Tanh", graph.op("Add", token, graph.op("Mul", "second", 0.7)))
    second = graph.op("Sub", graph.op("Mul", "first", 0.5), token)
    predicted = graph.op("Transpose", graph.op("Slice", first, [1], [2], [0]), perm=[0, 2, 1])
    length = graph.op("Identity", "target_length")
    graph.save(
        folder / "decoder.onnx", [(predicted, Kind.FLOAT), (length, Kind.INT32), (first, Kind.FLOAT), (second, Kind.FLOAT)]
    )
    graph = Graph(encoder_outputs=Kind.FLOAT, decoder_outputs=Kind.FLOAT)
    both = graph.op("Reshape", graph.op("Tanh", graph.op("Add", "encoder_outputs", "decoder_outputs")), [-1, 1, 1, width])
    # Blanks, and runs of tokens on one frame, must both be common.
    bias = np.r_[np.zeros(classes - 1), 8, 3, np.zeros(4)]
    logits = graph.op("Add", graph.op("MatMul", both, random.normal(size=(width, classes + 5))), bias)
    graph.save(folder / "joiner.onnx", [(logits, Kind.FLOAT)])
    write_tokens(folder, [*(f"▁{word}" for word in WORDS), "<blk>"])


def text_reader(folder, reads):
    """It reads that in any line, spread evenly along it."""
    letters = sorted(set(reads) - {" "})
    tokens = [[*letters, " "].index(letter) + 1 for letter in reads]
    graph = Graph(x=Kind.FLOAT)
    chances = graph.parrot(tokens, len(letters) + 2, [3 * len(reads)])
    graph.save(folder / "recogniser.onnx", [(chances, Kind.FLOAT)])
    (folder / "recogniser.yml").write_text(json.dumps({"PostProcess": {"character_dict": letters}}, ensure_ascii=False))


def filter_bank(samples, window, bands, lowest, highest, is_nemo):
    import kaldi_native_fbank as knf

    options = knf.FbankOptions()
    frame, mel = options.frame_opts, options.mel_opts
    frame.dither, frame.window_type, frame.snip_edges, frame.remove_dc_offset = 0, window, not is_nemo, not is_nemo
    mel.num_bins, mel.low_freq, mel.high_freq, mel.is_librosa = bands, lowest, highest, is_nemo
    options.use_log_fbank = not is_nemo
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(16000, samples.tolist())
    bank.input_finished()
    levels = np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)]).ravel()
    return (np.log(levels + 2**-24) if is_nemo else levels).tolist()


def heard_by(recogniser, samples, frame):
    stream = recogniser.create_stream()
    stream.accept_waveform(16000, samples)
    recogniser.decode_stream(stream)
    result = stream.result
    tokens = [[token.strip(), round(time / frame)] for token, time in zip(result.tokens, result.timestamps, strict=True)]
    lengths = [round(length / frame) for length in result.durations]
    return {
        "tokens": tokens,
        "lengths": lengths,
        "tags": [tag.strip("<|>") for tag in (result.lang, result.emotion, result.event)],
    }


def main(folder, sounds):
    from sherpa_onnx import OfflineRecognizer

    sense_voice(voice := folder / "sense-voice")
    sense_voice(folder / "quantised/sense-voice", quantised=True)
    parakeet(bird := folder / "parakeet")
    files = [str(bird / name) for name in ("encoder.onnx", "decoder.onnx", "joiner.onnx", "tokens.txt")]
    transducer, clips = OfflineRecognizer.from_transducer(*files, model_type="nemo_transducer"), []
    for index, sound in enumerate(sounds):
        raw = subprocess.check_output(["ffmpeg", "-v", "error", "-i", sound, "-t", "12", *"-ac 1 -ar 16000 -f f32le -".split()])
        samples, language = np.frombuffer(raw, "f"), ["auto", "zh", "ko", "en"][index % 4]
        ctc = OfflineRecognizer.from_sense_voice(
            str(voice / "model.onnx"), str(voice / "tokens.txt"), language=language, use_itn=True
        )
        clip = {"samples": samples.tolist(), "language": language}
        clip["sense_voice"] = heard_by(ctc, samples, 0.06) | {
            "features": filter_bank(samples * 32768, "hamming", 80, 20, 0, False)
        }
        clip["parakeet"] = heard_by(transducer, samples, 0.08) | {"features": filter_bank(samples, "povey", 128, 0, -400, True)}
        clips.append(clip)
    (folder / "expected.json").write_text(json.dumps(clips))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])

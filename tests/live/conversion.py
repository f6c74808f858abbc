"""Converts a model from its publisher's files to GGUF, the format that llama.cpp loads.

llama.cpp's own converter needs PyTorch and is not in its binary packages.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download

FILES = ["chat_template.jinja", "config.json", "*.safetensors", "tokenizer.json"]

Config = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    repository: str
    architecture: str
    pre_tokenizer: str  # llama.cpp's name for the pattern in tokenizer.json.
    matrices: gguf.GGMLQuantizationType

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


# Its class is named for a hybrid of experts and Mamba layers, but this size has neither.
GRANITE = Recipe("ibm-granite/granite-4.0-350m", "granite", "dbrx", gguf.GGMLQuantizationType.Q8_0)
SMOLLM3 = Recipe("HuggingFaceTB/SmolLM3-3B", "smollm3", "smaug-bpe", gguf.GGMLQuantizationType.Q4_0)


def read_weights(file: Path) -> dict[str, np.ndarray]:
    """Maps safetensors by hand, since that library cannot give bfloat16 to NumPy."""
    data = np.memmap(file, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    del header["__metadata__"]
    weights = {}
    for name, entry in header.items():
        assert entry["dtype"] == "BF16", name
        begin, end = entry["data_offsets"]
        weights[name] = data[start + begin : start + end].view(np.uint16).reshape(entry["shape"])
    return weights


def pair_rotary_rows(matrix: np.ndarray, heads: int) -> np.ndarray:
    """The weights rotate row i of a head with row i + half; llama.cpp rotates neighbours."""
    rows = np.arange(len(matrix)).reshape(heads, 2, -1)
    return matrix[rows.transpose(0, 2, 1).ravel()]


def tensors(weights: dict[str, np.ndarray], config: Config) -> Iterator[tuple[str, np.ndarray]]:
    """Each tensor under llama.cpp's name. The embedding serves as the output layer too."""
    yield "token_embd", weights["model.embed_tokens.weight"]
    yield "output_norm", weights["model.norm.weight"]
    for index in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{index}."
        layer = {
            name.removeprefix(prefix).removesuffix(".weight"): values
            for name, values in weights.items()
            if name.startswith(prefix)
        }
        if "shared_mlp.input_linear" in layer:
            layer["mlp.gate_proj"], layer["mlp.up_proj"] = np.split(
                layer["shared_mlp.input_linear"], 2
            )
            layer["mlp.down_proj"] = layer["shared_mlp.output_linear"]
        block = {
            "attn_norm": layer["input_layernorm"],
            "attn_q": pair_rotary_rows(layer["self_attn.q_proj"], config["num_attention_heads"]),
            "attn_k": pair_rotary_rows(layer["self_attn.k_proj"], config["num_key_value_heads"]),
            "attn_v": layer["self_attn.v_proj"],
            "attn_output": layer["self_attn.o_proj"],
            "ffn_norm": layer["post_attention_layernorm"],
            "ffn_gate": layer["mlp.gate_proj"],
            "ffn_up": layer["mlp.up_proj"],
            "ffn_down": layer["mlp.down_proj"],
        }
        for name, values in block.items():
            yield f"blk.{index}.{name}", values


def add_architecture(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(
        config.get("shared_intermediate_size") or config["intermediate_size"]
    )
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if "attention_multiplier" in config:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Config, config: Config) -> None:
    vocabulary = tokenizer["model"]["vocab"] | {
        added["content"]: added["id"] for added in tokenizer["added_tokens"]
    }
    tokens = sorted(vocabulary, key=vocabulary.get)
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for added in tokenizer["added_tokens"]:
        # Control tokens are left out of replies, where the server must still find <tool_call>.
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        types[added["id"]] = kind

    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def write_gguf(recipe: Recipe, target: Path) -> None:
    """Downloads the model and writes it to `target`."""
    source = Path(snapshot_download(recipe.repository, allow_patterns=FILES))
    config = json.loads((source / "config.json").read_bytes())
    weights = {}
    for file in source.glob("*.safetensors"):
        weights |= read_weights(file)

    writer = gguf.GGUFWriter(target, recipe.architecture)
    writer.add_name(recipe.name)
    writer.add_tokenizer_pre(recipe.pre_tokenizer)
    add_architecture(writer, config)
    add_tokenizer(writer, json.loads((source / "tokenizer.json").read_bytes()), config)
    writer.add_chat_template((source / "chat_template.jinja").read_text(encoding="utf-8"))
    for name, bits in tensors(weights, config):
        values = gguf.dequantize(bits.view(np.uint8), gguf.GGMLQuantizationType.BF16)
        kind = recipe.matrices if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

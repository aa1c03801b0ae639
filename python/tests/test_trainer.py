"""Hugging Face's `Trainer`, on distilgpt2."""

import inspect
import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import kernwise

MODEL, STEPS, TOKENS = "distilbert/distilgpt2", 6, 32


def losses(optimizer, folder, resume_from=None, saves=False):
    ids = AutoTokenizer.from_pretrained(MODEL)(inspect.getdoc(json)[:1500]).input_ids
    rows = [ids[at * TOKENS :][:TOKENS] for at in range(STEPS)]
    arguments = TrainingArguments(
        folder,
        max_steps=STEPS,
        per_device_train_batch_size=1,
        logging_steps=1,
        save_strategy="steps" if saves else "no",
        save_steps=STEPS // 2,
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
    )
    trainer = Trainer(
        AutoModelForCausalLM.from_pretrained(MODEL),
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in rows],
        optimizer_cls_and_kwargs=(optimizer, {"lr": 3e-4}),
    )
    trainer.train(resume_from)
    assert isinstance(trainer.optimizer.optimizer, optimizer)
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def test_it_follows_pytorchs_loss_and_resumes(tmp_path):
    expected = losses(torch.optim.AdamW, tmp_path)
    found = losses(kernwise.optim.AdamW, tmp_path, saves=True)
    assert len(found) == STEPS and found == pytest.approx(expected, abs=1e-3)
    assert losses(kernwise.optim.AdamW, tmp_path, tmp_path / f"checkpoint-{STEPS // 2}") == found

//! Runs the example as a user would, on a tiny model of the same architecture.

mod tiny;

use crate::tiny::{Tiny, VOCABULARY};

fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near && found.len() == expected.len(), "{found:?} is not {expected:?}");
}

#[test]
fn it_learns_the_text_and_saves_a_model_that_knows_it() {
    let tiny = Tiny::new();
    let losses = tiny.train("out", "--steps 40 --lr 0.03");
    assert_near(&losses[..1], &[(VOCABULARY as f32).ln()], 0.7);
    assert!(losses[39] < 0.5, "{losses:?}");
    assert!(tiny.train("again", "--model out --steps 1")[0] < 0.5);
}

/// With a rate of 0, as only one of the two clips.
#[test]
fn the_fused_layers_give_the_losses_of_candles_own() {
    let tiny = Tiny::new();
    assert_near(
        &tiny.train("fused", "--lr 0"),
        &tiny.train("alone", "--lr 0 --candle-alone"),
        1e-5,
    );
}

#[test]
fn a_resumed_run_ends_with_the_same_bits() {
    for flags in ["--average 0.5", "--dtype f16 --accumulate 2"] {
        let tiny = Tiny::new();
        let whole = tiny.train("whole", flags);
        assert_eq!(tiny.train("parts", &format!("{flags} --stop-at 4 --save-every 3")), whole[..4]);
        assert_eq!(tiny.train("parts", &format!("{flags} --resume")), whole);
        assert!(tiny.saved("parts") == tiny.saved("whole"), "{flags}");
    }
}

#[test]
fn two_accumulated_batches_are_one_of_twice_the_size() {
    let tiny = Tiny::new();
    assert_near(&tiny.train("two", "--accumulate 2"), &tiny.train("one", "--batch 4"), 1e-4);
}

#[cfg(feature = "mpi")]
#[test]
fn two_mpi_ranks_are_one_batch_of_twice_the_size() {
    let (tiny, mpirun) = (Tiny::new(), "mpirun --allow-run-as-root --oversubscribe -n 2");
    tiny.launch(mpirun, "two", "--stop-at 3").unwrap();
    tiny.launch(mpirun, "two", "--resume").unwrap();
    assert_near(&tiny.losses("two"), &tiny.train("one", "--batch 4"), 1e-4);
}

#[test]
fn files_saved_on_windows_give_the_same_losses() {
    let tiny = Tiny::new();
    let clean = tiny.train("clean", "--steps 2");
    for file in ["text.txt", "model/config.json"] {
        tiny.write(file, format!("\u{feff}{}", tiny.read(file).replace('\n', "\r\n")));
    }
    assert_eq!(tiny.train("windows", "--steps 2"), clean);
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let tiny = Tiny::new();
    let refuses = |out, flags, cause| {
        let error = tiny.launch("", out, flags).expect_err(flags);
        assert!(error.contains(cause), "`{flags}` gave: {error}");
    };
    let (losses, weights) = (tiny.train("done", "--stop-at 2"), tiny.saved("model"));
    refuses("done", "", "pass `--resume`");
    refuses("done", "--resume --batch 3", "--batch 2");
    refuses("done", "--resume --steps 9", "--steps 6");
    refuses("done", "--resume --stop-at 1", "has taken 2 steps");
    refuses("model", "", "holds other files");
    refuses(".", "", "holds other files");
    refuses("new", "--resume", "has no checkpoint");
    refuses("new", "--length 240", "the text has 240 tokens");
    refuses("new", "--dtype bf16", "no bf16 matrix product");
    refuses("new", "--average 1", "below 1");

    let config = tiny.read("model/config.json");
    for (from, to, cause) in [
        ("llama", "gpt2", "choose a Llama"),
        (":24", ":32", "`config.json` makes it [32, 16]"),
        ("true", "false", "lack `lm_head.weight`"),
    ] {
        tiny.write("model/config.json", config.replace(from, to));
        refuses("new", "", cause);
    }
    tiny.write("text.txt", b"\xff\xfe1\0");
    refuses("new", "", "UTF-8");

    assert!(!tiny.path("new").exists());
    assert!(tiny.losses("done") == losses && tiny.saved("model") == weights);
}

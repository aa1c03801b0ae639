//! Damaged checkpoints. `KERNWISE_FUZZ_SECONDS` makes it go on for that long.

use std::time::{Duration, Instant};

use fastrand::Rng;
use kernwise_kernels::optim::{Adafactor, AdamW, LossScale, Muon, Optimizer, ScheduleFreeAdamW};
use kernwise_tests::meter::Meter;

#[global_allocator]
static METER: Meter = Meter::new();

const FILES: [&[u8]; 3] = [
    include_bytes!("../fixtures/checkpoint-v1.safetensors"),
    include_bytes!("../fixtures/checkpoint-v1-compact.safetensors"),
    include_bytes!("../fixtures/checkpoint-v2.safetensors"),
];

const WORDS: &str = r#"0 1 -1 0.5 1e400 4294967296 1099511627776 4611686018427387904
    18446744073709551615 18446744073709551616 null true [] {} [0] [0,0] [1,1,1] F32 BF16 I16 I64 F16
    step low_part exp_avg seed loss_scale __metadata__ \u0000 \ud800 é " \" , :"#;

/// Most changes are to whole words of the header, so that it often stays valid JSON.
fn damage(file: &[u8], random: &mut Rng) -> Vec<u8> {
    let (length, rest) = file.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let original = Vec::from_iter(header.chunk_by(|a, b| is_word(a) && is_word(b)));
    let (mut words, mut data, mut claimed) = (original.clone(), data.to_vec(), None);
    let nest = [b'['; 20_000];
    for _ in 0..=random.u8(..4) / 2 {
        let (at, other) = (random.usize(..words.len()), random.usize(..words.len()));
        let target = (at..words.len()).find(|&at| is_word(&words[at][0])).unwrap_or(at);
        let odd = random.choice(Vec::from_iter(WORDS.split_whitespace())).unwrap().as_bytes();
        match random.u8(..12) {
            0..4 => words[target] = odd,
            4 => words[target] = random.choice(original.iter()).unwrap(),
            5 => {
                let old = words[target];
                words.iter_mut().filter(|word| **word == old).for_each(|word| *word = odd);
            }
            6 => drop(words.drain(at..(at + random.usize(..40)).min(words.len() - 1))),
            7 => drop(words.splice(at..at, original.iter().copied().skip(other).take(40))),
            8 => words.insert(at, if random.bool() { &nest } else { odd }),
            9 => data.resize(random.usize(..data.len() + 9), 0),
            10 => claimed = Some(random.u64(..) >> random.u8(..64)),
            _ => {
                data.iter_mut().skip(random.usize(..64)).take(4).for_each(|it| *it = random.u8(..))
            }
        }
    }
    let header = words.concat();
    [&claimed.unwrap_or(header.len() as u64).to_le_bytes(), &header[..], &data].concat()
}

#[test]
fn a_file_loads_or_is_refused_in_little_memory() {
    let seconds = std::env::var("KERNWISE_FUZZ_SECONDS").map_or(0, |it| it.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(seconds);
    let (folder, mut outcomes) = (tempfile::tempdir().unwrap(), [0; 2]);
    let path = folder.path().join("damaged");
    for seed in (0..).take_while(|&seed| seed < 3000 || Instant::now() < end) {
        let file = damage(FILES[seed as usize % 3], &mut Rng::with_seed(seed));
        std::fs::write(&path, &file).unwrap();
        let optimizer = Optimizer::new(AdamW::default()).loss_scale(LossScale::dynamic(1.0));
        let mut optimizer = match seed % 3 {
            0 => optimizer,
            1 => optimizer.compact(0),
            _ => optimizer
                .quantized(0)
                .group_with(|_| false, |_| Muon::default())
                .group_with(|_| false, |_| Adafactor::default())
                .group_with(|_| false, |_| ScheduleFreeAdamW::default()),
        };
        let peak = METER.host_peak(|| {
            outcomes[usize::from(optimizer.load(&path).is_ok())] += 1;
            Ok(())
        });
        assert!(peak.unwrap() < 100 * file.len() + 100_000, "seed {seed}");
    }
    let [refused, loaded] = outcomes;
    println!("{refused} files were refused, and {loaded} loaded");
    assert!(refused > loaded && loaded > refused / 100);
}

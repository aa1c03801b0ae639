//! What a host program needs beside launches: ranges, copies, reads that do not wait, timing and spans.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kernwise::{Device, Result, kernel};
use kernwise_kernels::optim::{Optimizer, Param, Sgd};
use kernwise_tests::{assert_refused, each_device, each_real_device};
use pollster::block_on;
use tracing::{Event, Id, Metadata, Subscriber, span};

#[kernel]
fn churn(x: &mut f32, turns: u32) {
    for _ in 0..turns {
        *x = x.mul_add(0.5, 1.0);
    }
}

#[test]
fn any_range_is_read_written_and_copied_without_its_neighbours() {
    let cpu = Device::open("cpu").unwrap();
    each_device(|device| {
        let (mut expected, source) = (vec![0_u8; 23], Vec::from_iter(100..130_u8));
        let (mut buffer, sources) =
            (device.upload(&expected)?, [device.upload(&source)?, cpu.upload(&source)?]);
        let mut random = fastrand::Rng::with_seed(1);
        for turn in 0..60 {
            let (start, from) = (random.usize(..=23), random.usize(..7));
            let range = from..from + random.usize(..=23 - start);
            match turn % 3 {
                2 => buffer.write_at(start, &source[range.clone()]),
                which => buffer.copy_from(start, &sources[which], range.clone()),
            }?;
            expected[start..][..range.len()].copy_from_slice(&source[range]);
            assert_eq!(buffer.read_range(from..)?, expected[from..]);
            assert_eq!(buffer.read_range_async(..start).wait()?, expected[..start]);
        }
        assert_refused(buffer.write_at(22, &[0; 2]), &["2 values from element 22 of 23"]);
        assert_refused(buffer.copy_from(usize::MAX, &sources[0], ..1), &["cannot write"]);
        assert_refused(buffer.read_range_async(..24).wait(), &["0..24 of 23"]);
        assert_eq!(buffer.copy_to(&cpu)?.to_vec()?, expected);
        Ok(())
    });
}

#[test]
fn a_copy_keeps_every_bit() {
    each_real_device(|device| {
        let bits = [0x7f80_0001, 0xffff_ffff, 1, 0x8000_0000];
        let copy = device.upload(&bits.map(f32::from_bits))?.copy_to(device)?;
        assert!(copy.to_vec()?.into_iter().map(f32::to_bits).eq(bits));
        Ok(())
    });
}

#[test]
fn a_pending_read_has_the_values_of_its_own_moment() {
    each_real_device(|device| {
        let (mut x, each) = (device.zeros::<f32>(5000)?, device.per_tensor(&[(1_u32, true)])?);
        churn::launch(&mut x, 1)?;
        let (polled, awaited, dropped) = (x.to_vec_async(), x.to_vec_async(), x.to_vec_async());
        churn::launch(&mut x, 5000)?;
        let (last, values) = (x.read_range_async(4999..), each.to_vec_async());
        drop((x, each, dropped));
        assert_eq!(std::thread::spawn(|| block_on(last)).join().unwrap()?, [2.0]);
        while !polled.is_ready() {
            std::thread::yield_now();
        }
        assert_eq!([polled.wait()?, block_on(awaited)?], [[1.0; 5000]; 2]);
        assert_eq!(block_on(values)?, [(1, true)]);
        block_on(device.synchronize_async())
    });
}

#[test]
fn the_async_forms_work_natively() -> Result<()> {
    assert_eq!(block_on(Device::best_async())?, Device::best()?);
    assert_refused(block_on(Device::open_async("tpu")), &["no device named"]);
    each_real_device(|device| {
        let new = || Optimizer::new(Sgd { momentum: 0.5, ..Sgd::default() }).clip_norm(1.0);
        let (mut w, g, mut optimizer) =
            (device.zeros::<f32>(1)?, device.upload(&[2.0_f32])?, new());
        let report = optimizer.step([Param::new("w", &mut w, &g)])?.report_async();
        // This step uses the memory of the first one's decision again.
        optimizer.step([Param::new("w", &mut w, &device.upload(&[3.0_f32])?)])?;
        assert_eq!(block_on(report)?.grad_norm, Some(2.0));

        let (pending, bytes, mut loaded) =
            (optimizer.to_bytes_async(), optimizer.to_bytes()?, new());
        optimizer.step([Param::new("w", &mut w, &g)])?;
        assert_eq!(block_on(pending)?, bytes);
        assert_refused(loaded.load_bytes(&bytes[..bytes.len() - 1]), &["cut short"]);
        loaded.load_bytes(&bytes)?;
        assert_eq!(loaded.step_count("w")?, 2);

        let mut renamed = new();
        renamed.step([Param::new("v", &mut w, &g)])?;
        assert_refused(renamed.load_bytes(&bytes), &["`v`"]);
        assert_refused(renamed.load_bytes_partial(&bytes), &["`v`"]);
        renamed.load_bytes_lenient(&bytes)?;
        assert_eq!(renamed.step_count("w")?, 2);
        Ok(())
    });
    Ok(())
}

/// It bounds the figure by the host's clock, and says nothing of speed.
#[test]
fn the_devices_time_lies_within_the_hosts() {
    each_real_device(|device| {
        let (mut x, start) = (device.zeros::<f32>(4096)?, Instant::now());
        let (value, time) = device.time(|| churn::launch(&mut x, 1000).map(|()| 7))?;
        let time = time.wait()?;
        assert!(value == 7 && time > Duration::ZERO && time < start.elapsed(), "{time:?}");
        assert_refused(device.time(|| x.read_range(..5000)), &["0..5000"]);
        Ok(())
    });
}

/// Keeps the text of each span.
struct Spans(Arc<Mutex<Vec<String>>>);

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "kernwise"
    }

    fn new_span(&self, span: &span::Attributes) -> Id {
        self.0.lock().unwrap().push(format!("{} {}", span.metadata().name(), span.values()));
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &span::Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn a_launch_has_a_span_with_its_kernels_name() {
    let spans = Arc::new(Mutex::default());
    // With only one subscriber, `tracing` may cache that a span is unwanted from another test's thread.
    let _other = tracing::Dispatch::new(Spans(Arc::default()));
    let launch = || churn::launch(&mut [0.0_f32], 1);
    tracing::subscriber::with_default(Spans(Arc::clone(&spans)), launch).unwrap();
    let spans = spans.lock().unwrap();
    assert!(
        matches!(&spans[..], [span] if span.starts_with("launch") && span.contains("churn")),
        "{spans:?}"
    );
}

/// A game engine keeps its resources where any thread may look.
const _: fn(&kernwise::Pending<Vec<f32>>) -> &(dyn Send + Sync) = |pending| pending;

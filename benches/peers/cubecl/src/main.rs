//! Times CubeCL on element-wise jobs: `peer-cubecl cuda|wgpu path/to/workloads.json`.
//!
//! Each job is checked against the CPU on random data. Each figure is the median wall time of one
//! call followed by a device sync, after a warm-up. Rows go to standard output as JSON lines.
//! A `+queued` row is the mean of 20 calls with one sync, which hides the latency of both.
//! `launch` is the mean of 10,000 small launches with one sync; `launch+sync` is one of each.
//! `first_launch` compiles and runs a new kernel; `first_launch_cold` is the first in the process.

use std::{collections::HashMap, ops::Range, time::Instant};

use cubecl::{calculate_cube_count_elemwise, future::block_on, prelude::*, server::Handle};
use half::bf16;
use rand::RngExt;

const LARGE: usize = 1 << 26;
const SMALL: usize = 1024;
const LAUNCHES: usize = 10_000;
const QUEUED: usize = 20;
const WORKLOADS: [&str; 1] = ["many"];
const BETA1: f32 = 0.9;
const BETA2: f32 = 0.999;
const EPS: f32 = 1e-8;

#[cube(launch_unchecked)]
fn axpy<N: Size>(x: &[Vector<f32, N>], y: &mut [Vector<f32, N>], a: f32) {
    if ABSOLUTE_POS < y.len() {
        y[ABSOLUTE_POS] += Vector::new(a) * x[ABSOLUTE_POS];
    }
}

/// `axpy` with its factor in the source, so each factor is a kernel that no cache has seen.
#[cube(launch_unchecked)]
fn axpy_fixed<N: Size>(x: &[Vector<f32, N>], y: &mut [Vector<f32, N>], #[comptime] bits: u32) {
    if ABSOLUTE_POS < y.len() {
        y[ABSOLUTE_POS] += Vector::new(f32::new(comptime!(f32::from_bits(bits)))) * x[ABSOLUTE_POS];
    }
}

#[cube]
fn gelu_exact<N: Size>(x: Vector<f32, N>) -> Vector<f32, N> {
    let inner = Vector::new(0.797_884_6f32) * (x + Vector::new(0.044715f32) * x * x * x);
    Vector::new(0.5f32) * x * (Vector::new(1.0f32) + inner.tanh())
}

#[cube(fast_math = FastMath::all())]
fn gelu_fast<N: Size>(x: Vector<f32, N>) -> Vector<f32, N> {
    gelu_exact(x)
}

#[cube(launch_unchecked)]
fn gelu<F: Float, N: Size>(x: &[Vector<F, N>], y: &mut [Vector<F, N>], #[comptime] fast: bool) {
    if ABSOLUTE_POS < y.len() {
        let wide = Vector::<f32, N>::cast_from(x[ABSOLUTE_POS]);
        y[ABSOLUTE_POS] = Vector::cast_from(if fast { gelu_fast(wide) } else { gelu_exact(wide) });
    }
}

#[cube(launch_unchecked)]
fn adamw<N: Size>(
    p: &mut [Vector<f32, N>],
    g: &[Vector<f32, N>],
    m: &mut [Vector<f32, N>],
    v: &mut [Vector<f32, N>],
    decay: f32,
    step: f32,
    unbias: f32,
) {
    let i = ABSOLUTE_POS;
    if i < p.len() {
        let (param, grad) = (p[i], g[i]);
        let mean = Vector::new(BETA1) * m[i] + Vector::new(1.0 - BETA1) * grad;
        let square = Vector::new(BETA2) * v[i] + Vector::new(1.0 - BETA2) * grad * grad;
        let scale = square.sqrt() * Vector::new(unbias) + Vector::new(EPS);
        p[i] = param * Vector::new(decay) - Vector::new(step) * mean / scale;
        m[i] = mean;
        v[i] = square;
    }
}

/// Random values on the host and their copy on the device.
struct Buffer<F> {
    host: Vec<F>,
    device: Handle,
}

impl<F> Buffer<F> {
    fn arg(&self) -> BufferArg {
        // SAFETY: `device` was created from `host`, so it has this length.
        unsafe { BufferArg::from_raw_parts(self.device.clone(), self.host.len()) }
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn report(workload: &str, dtype: &str, job: &str, peer: &str, ms: f64) {
    println!(
        r#"{{"workload": "{workload}", "dtype": "{dtype}", "job": "{job}", "peer": "{peer}", "ms": {ms:.5}}}"#
    );
}

struct Bench {
    client: Client,
    peer: &'static str,
}

// SAFETY of every launch below: its buffers have one length, which the kernel checks its index against.
impl Bench {
    fn random<F: Float + CubeElement>(&self, len: usize, range: Range<f32>) -> Buffer<F> {
        let mut rng = rand::rng();
        let host: Vec<F> = (0..len).map(|_| F::new(rng.random_range(range.clone()))).collect();
        Buffer { device: self.client.create_from_slice(F::as_bytes(&host)), host }
    }

    /// Cube count, cube size and vector size that give each thread 16 bytes.
    fn grid<F>(&self, buffer: &Buffer<F>) -> (CubeCount, CubeDim, usize) {
        let (len, width, dim) = (buffer.host.len(), 16 / size_of::<F>(), CubeDim::new_1d(256));
        assert_eq!(len % width, 0, "CubeCL would skip the tail");
        (calculate_cube_count_elemwise(&self.client, len / width, dim), dim, width)
    }

    fn check<F: Float + CubeElement>(
        &self,
        job: &str,
        out: &Buffer<F>,
        tolerance: f32,
        want: impl Fn(usize) -> f32,
    ) {
        let bytes = self.client.read_one(out.device.clone()).expect("read failed");
        for (i, got) in F::from_bytes(&bytes)[..out.host.len()].iter().enumerate() {
            let (got, want) = (got.to_f32().unwrap(), want(i));
            assert!(
                (got - want).abs() <= tolerance * (1.0 + want.abs()),
                "{job}[{i}] is {got}, not {want}"
            );
        }
    }

    fn once_ms(&self, call: impl Fn()) -> f64 {
        let sync = || block_on(self.client.sync()).expect("launch failed");
        sync();
        let start = Instant::now();
        call();
        sync();
        start.elapsed().as_secs_f64() * 1e3
    }

    fn median_ms(&self, runs: usize, call: impl Fn()) -> f64 {
        median((0..runs + 3).map(|_| self.once_ms(&call)).collect::<Vec<_>>().split_off(3))
    }

    fn rows(&self, workload: &str, dtype: &str, job: &str, peer: &str, call: impl Fn()) {
        let queued = || (0..QUEUED).for_each(|_| call());
        // The GPU idles during the CPU check; give its clock time to rise again.
        let start = Instant::now();
        while start.elapsed().as_secs() < 2 {
            self.once_ms(queued);
        }
        report(workload, dtype, job, peer, self.median_ms(30, &call));
        report(
            workload,
            dtype,
            job,
            &format!("{peer}+queued"),
            self.median_ms(7, queued) / QUEUED as f64,
        );
    }

    fn first_launch(&self) {
        let fresh_ms = |_| {
            let [x, y] = [(); 2].map(|_| self.random::<f32>(SMALL, -4.0..4.0));
            let a: f32 = rand::random_range(1.0..2.0);
            let ms = self.once_ms(|| {
                let (count, dim, width) = self.grid(&y);
                unsafe {
                    axpy_fixed::launch_unchecked(
                        &self.client,
                        count,
                        dim,
                        width,
                        x.arg(),
                        y.arg(),
                        a.to_bits(),
                    )
                }
            });
            self.check("first_launch", &y, 1e-5, |i| y.host[i] + a * x.host[i]);
            ms
        };
        report("small", "f32", "first_launch_cold", self.peer, fresh_ms(0));
        report("small", "f32", "first_launch", self.peer, median((0..5).map(fresh_ms).collect()));
    }

    /// A checked `axpy` launch on `len` elements.
    fn axpy(&self, len: usize) -> impl Fn() {
        let [x, y] = [(); 2].map(|_| self.random::<f32>(len, -4.0..4.0));
        let call = move |x: &Buffer<f32>, y: &Buffer<f32>| {
            let (count, dim, width) = self.grid(y);
            unsafe {
                axpy::launch_unchecked(&self.client, count, dim, width, x.arg(), y.arg(), 0.5)
            }
        };
        call(&x, &y);
        self.check("axpy", &y, 1e-5, |i| y.host[i] + 0.5 * x.host[i]);
        move || call(&x, &y)
    }

    fn gelu<F: Float + CubeElement>(&self, dtype: &str, fast: bool, tolerance: f32) {
        let [x, y] = [(); 2].map(|_| self.random::<F>(LARGE, -4.0..4.0));
        let call = || {
            let (count, dim, width) = self.grid(&y);
            unsafe {
                gelu::launch_unchecked::<F>(&self.client, count, dim, width, x.arg(), y.arg(), fast)
            }
        };
        call();
        self.check("gelu", &y, tolerance, |i| {
            let x = x.host[i].to_f32().unwrap();
            0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x * x * x)).tanh())
        });
        self.rows(
            "flat",
            dtype,
            "gelu",
            &format!("{}{}", self.peer, if fast { "+fast_math" } else { "" }),
            call,
        );
    }

    fn adamw(&self, workload: &str, lengths: &[usize]) {
        let (lr, weight_decay, t) = (1e-3, 0.1, 100);
        let (decay, step) = (1.0 - lr * weight_decay, lr / (1.0 - BETA1.powi(t)));
        let unbias = (1.0 - BETA2.powi(t)).powf(-0.5);
        let state = |&len| {
            [-1.0..1.0, -1.0..1.0, -1.0..1.0, 0.1..1.0].map(|range| self.random::<f32>(len, range))
        };
        let tensors: Vec<_> = lengths.iter().map(state).collect();
        let call = || {
            for [p, g, m, v] in &tensors {
                let (count, dim, width) = self.grid(p);
                let [p, g, m, v] = [p, g, m, v].map(Buffer::arg);
                unsafe {
                    adamw::launch_unchecked(
                        &self.client,
                        count,
                        dim,
                        width,
                        p,
                        g,
                        m,
                        v,
                        decay,
                        step,
                        unbias,
                    )
                }
            }
        };
        call();
        for [p, g, m, v] in &tensors {
            let mean = |i: usize| BETA1 * m.host[i] + (1.0 - BETA1) * g.host[i];
            let square = |i: usize| BETA2 * v.host[i] + (1.0 - BETA2) * g.host[i] * g.host[i];
            self.check("adamw m", m, 1e-5, mean);
            self.check("adamw v", v, 1e-5, square);
            self.check("adamw p", p, 1e-5, |i| {
                p.host[i] * decay - step * mean(i) / (square(i).sqrt() * unbias + EPS)
            });
        }
        self.rows(workload, "f32", "adamw", self.peer, call);
    }

    fn run(&self, cuda: bool, workloads: &HashMap<String, Vec<usize>>) {
        self.first_launch();
        let small = self.axpy(SMALL);
        let total = self.median_ms(7, || (0..LAUNCHES).for_each(|_| small()));
        report("small", "f32", "launch", self.peer, total / LAUNCHES as f64);
        report("small", "f32", "launch+sync", self.peer, self.median_ms(30, small));
        self.rows("flat", "f32", "axpy", self.peer, self.axpy(LARGE));
        self.gelu::<f32>("f32", false, 1e-4);
        // The WGSL backend has neither bf16 nor fast math.
        if cuda {
            self.gelu::<f32>("f32", true, 1e-3);
            self.gelu::<bf16>("bf16", false, 1e-2);
            self.gelu::<bf16>("bf16", true, 1e-2);
        }
        for name in WORKLOADS {
            self.adamw(name, &workloads[name]);
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    use cubecl::{Device, wgpu};

    const USAGE: &str = "usage: peer-cubecl cuda|wgpu path/to/workloads.json";
    let [_, backend, path] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err(USAGE.into());
    };
    let workloads = serde_json::from_slice(&std::fs::read(path)?)?;
    match backend.as_str() {
        "cuda" => {
            Bench { client: Device::cuda(0)?.client(), peer: "cubecl-cuda" }.run(true, &workloads)
        }
        "wgpu" => {
            let device = wgpu::WgpuDevice::default();
            let info = wgpu::init_setup::<wgpu::AutoGraphicsApi>(&device, Default::default())
                .adapter
                .get_info();
            eprintln!("adapter: {} ({})", info.name, info.backend);
            Bench { client: Device::Wgpu(device).client(), peer: "cubecl-wgpu" }
                .run(false, &workloads)
        }
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

//! The values that each row is tried on: all pairs of special ones, and a seeded sweep.

use std::fmt::Debug;

use fastrand::Rng;
use kernwise::Value;

const SWEEP: usize = 3000;

pub trait Operand: Value + Debug {
    fn specials() -> Vec<Self>;
    fn random(random: &mut Rng) -> Self;

    fn as_float(self) -> f64 {
        0.0
    }

    fn is_subnormal(self) -> bool {
        false
    }

    fn triples() -> Vec<[Self; 3]> {
        let (specials, random) = (Self::specials(), &mut Rng::with_seed(1));
        let pairs = specials.iter().flat_map(|&a| specials.iter().map(move |&b| (a, b)));
        let mut triples: Vec<_> =
            pairs.map(|(a, b)| [a, b, specials[random.usize(..specials.len())]]).collect();
        triples.extend((0..SWEEP).map(|_| [(); 3].map(|()| Self::random(random))));
        triples
    }
}

macro_rules! floats {
    ($($ty:ident)*) => {$(
        impl Operand for $ty {
            fn specials() -> Vec<Self> {
                let tiny = [0.0, Self::from_bits(1), Self::MIN_POSITIVE / 2.0, Self::MIN_POSITIVE, 1e-30, 1e-7];
                let ties = [Self::next_down(0.5), 0.5, Self::next_down(1.0), 1.0, Self::next_up(1.0), 1.5, 2.0, 2.5];
                let middling = [3.0, std::$ty::consts::PI, 6.0, 20.0, 88.0, 89.0, 100.0];
                let whole = [8_388_609.0, 2_147_483_648.0, 4_294_967_296.0, 1e19, 1e30, Self::MAX, Self::INFINITY];
                let sizes = [&tiny[..], &ties, &middling, &whole].concat();
                sizes.into_iter().flat_map(|x| [x, -x]).chain([Self::NAN]).collect()
            }

            fn random(random: &mut Rng) -> Self {
                let reach = [1.0, 3.0, 7.0, 30.0, 120.0][random.usize(..5)];
                let size = ((2.0 * random.f64() - 1.0) * reach).exp2();
                (if random.bool() { size } else { -size }) as Self
            }

            fn as_float(self) -> f64 {
                self.into()
            }

            fn is_subnormal(self) -> bool {
                self.is_subnormal()
            }
        }
    )*};
}

floats!(f32 f64);

macro_rules! integers {
    ($($ty:ident)*) => {$(
        impl Operand for $ty {
            fn specials() -> Vec<Self> {
                let sizes = [0, 1, 2, 3, 7, 8, 10, 16, 31, 32, 33, 63, 64, 65_536, 16_777_217, (1 << 32) - 1, 1 << 32, (1 << 40) + (1 << 16) + 1];
                let limits = [Self::MIN, Self::MIN + 1, Self::MAX / 2 + 1, Self::MAX - 1, Self::MAX];
                sizes.into_iter().flat_map(|x: i64| [x as Self, -x as Self]).chain(limits).collect()
            }

            fn random(random: &mut Rng) -> Self {
                random.$ty(..) >> random.u32(..Self::BITS)
            }
        }
    )*};
}

integers!(u8 i8 u16 i16 u32 i32 u64 i64 usize);

impl Operand for bool {
    fn specials() -> Vec<Self> {
        vec![false, true]
    }

    fn random(random: &mut Rng) -> Self {
        random.bool()
    }
}

//! Per-pixel colour conversion and compositing.

use std::ops::Mul;

use kernwise::kernel;

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rgb {
    pub r: f32,
    pub g: f32,
    pub b: f32,
}

#[kernel]
impl Rgb {
    pub const fn new(r: f32, g: f32, b: f32) -> Self {
        Self { r, g, b }
    }

    fn map(self, f: impl Fn(f32) -> f32) -> Self {
        Self::new(f(self.r), f(self.g), f(self.b))
    }

    fn luminance(self) -> f32 {
        0.2126 * self.r + 0.7152 * self.g + 0.0722 * self.b
    }
}

#[kernel]
impl From<[u8; 3]> for Rgb {
    fn from(bytes: [u8; 3]) -> Self {
        let [r, g, b] = bytes.map(|c| f32::from(c) / 255.0);
        Self { r, g, b }
    }
}

#[kernel]
impl Mul<f32> for Rgb {
    type Output = Self;

    fn mul(self, k: f32) -> Self {
        self.map(|c| c * k)
    }
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hsv {
    /// Degrees; `None` for greys.
    pub hue: Option<f32>,
    pub saturation: f32,
    pub value: f32,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlendMode {
    Normal,
    Multiply,
    Screen,
    Overlay,
    Difference,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToneCurve {
    Clip,
    Reinhard { white: f32 },
    Exponential(f32),
}

#[kernel]
static ANSI_PALETTE: [[u8; 3]; 8] = [
    [0, 0, 0],
    [170, 0, 0],
    [0, 170, 0],
    [170, 85, 0],
    [0, 0, 170],
    [170, 0, 170],
    [0, 170, 170],
    [170, 170, 170],
];

#[kernel]
fn srgb_to_linear(c: f32) -> f32 {
    if c <= 0.04045 { c / 12.92 } else { ((c + 0.055) / 1.055).powf(2.4) }
}

#[kernel]
fn mul_u8(a: u8, b: u8) -> u8 {
    ((u16::from(a) * u16::from(b) + 127) / 255) as u8
}

#[kernel]
pub fn rgb_to_hsv(Rgb { r, g, b }: Rgb) -> Hsv {
    let max = r.max(g).max(b);
    let chroma = max - r.min(g).min(b);
    let hue = (chroma > f32::EPSILON).then(|| {
        let sector = if max == r {
            (g - b) / chroma
        } else if max == g {
            (b - r) / chroma + 2.0
        } else {
            (r - g) / chroma + 4.0
        };
        (sector * 60.0).rem_euclid(360.0)
    });
    let saturation = if max > 0.0 { chroma / max } else { 0.0 };
    Hsv { hue, saturation, value: max }
}

/// WCAG contrast between two sRGB colours, from 1 to 21.
#[kernel]
pub fn contrast_ratio(foreground: [u8; 3], background: [u8; 3]) -> f32 {
    let luminance = |c| Rgb::from(c).map(srgb_to_linear).luminance();
    let (a, b) = (luminance(foreground), luminance(background));
    (a.max(b) + 0.05) / (a.min(b) + 0.05)
}

/// Blends `src` onto an opaque `dst`. Both are packed as `0xAABBGGRR`.
#[kernel]
pub fn blend_pixel(dst: u32, src: u32, mode: BlendMode) -> u32 {
    let [top @ .., alpha] = src.to_le_bytes();
    let mut out = dst.to_le_bytes();
    for (d, s) in out.iter_mut().zip(top) {
        let mixed = match mode {
            BlendMode::Normal => s,
            BlendMode::Multiply => mul_u8(*d, s),
            BlendMode::Screen => 255 - mul_u8(255 - *d, 255 - s),
            BlendMode::Overlay if *d < 128 => mul_u8(2 * *d, s),
            BlendMode::Overlay => 255 - mul_u8(2 * (255 - *d), 255 - s),
            BlendMode::Difference => d.abs_diff(s),
        };
        *d = mul_u8(mixed, alpha).saturating_add(mul_u8(*d, 255 - alpha));
    }
    u32::from_le_bytes(out)
}

#[kernel]
pub fn tone_map(hdr: Rgb, exposure_stops: f32, curve: ToneCurve) -> [u8; 3] {
    let exposed = hdr * exposure_stops.exp2();
    let Rgb { r, g, b } = match curve {
        ToneCurve::Clip => exposed,
        ToneCurve::Reinhard { white } => {
            let l = exposed.luminance();
            exposed * ((1.0 + l / white.powi(2)) / (1.0 + l))
        }
        ToneCurve::Exponential(rate) => exposed.map(|c| 1.0 - (-rate * c).exp()),
    };
    [r, g, b].map(|c| (c.clamp(0.0, 1.0).powf(1.0 / 2.2) * 255.0).round() as u8)
}

#[kernel]
pub fn nearest_ansi_colour(pixel: [u8; 3]) -> u8 {
    ANSI_PALETTE
        .iter()
        .enumerate()
        .min_by_key(|(_, entry)| {
            entry.iter().zip(&pixel).map(|(&a, &b)| u32::from(a.abs_diff(b)).pow(2)).sum::<u32>()
        })
        .map_or(0, |(index, _)| index as u8)
}

#[test]
fn launches_agree_with_calls() {
    agrees!(
        rgb_to_hsv(colour),
        [
            Rgb::new(1.0, 0.5, 0.25),
            Rgb::new(0.1, 0.8, 0.3),
            Rgb::new(0.4, 0.2, 0.9),
            Rgb::new(0.9, 0.1, 0.6),
            Rgb::new(0.5, 0.5, 0.5),
        ]
    );
    agrees!(
        contrast_ratio(foreground, background),
        [
            ([0, 0, 0], [255, 255, 255]),
            ([118, 118, 118], [255, 255, 255]),
            ([255, 200, 0], [8, 30, 90]),
        ]
    );
    agrees!(
        blend_pixel(dst, src, mode),
        [
            (0xff20_4060, 0x80ff_8000, BlendMode::Normal),
            (0xffc8_9664, 0xff80_8080, BlendMode::Multiply),
            (0xff10_2030, 0xc040_a0f0, BlendMode::Screen),
            (0xffe0_7f20, 0xff33_99cc, BlendMode::Overlay),
            (0xff00_ff80, 0x40ff_1080, BlendMode::Difference),
        ]
    );
    agrees!(
        tone_map(hdr, exposure_stops, curve),
        [
            (Rgb::new(0.18, 0.5, 1.4), 0.0, ToneCurve::Clip),
            (Rgb::new(4.0, 2.5, 0.7), -1.0, ToneCurve::Reinhard { white: 4.0 }),
            (Rgb::new(0.05, 0.3, 2.0), 0.5, ToneCurve::Exponential(1.2)),
        ]
    );
    agrees!(
        nearest_ansi_colour(pixel),
        [[12, 8, 20], [200, 100, 10], [30, 190, 220], [255, 255, 255],]
    );
}

//! Packs the tensors of a launch into as few dispatches as the limit on bindings allows.

use super::source::{Grain, LAUNCH_WORDS, Program, Quirks, geometry, row_words};
use crate::backend::gpu::{Geometry, LONGEST_RUN, NARROW, Variant, Variants};
use crate::memory::Region;
use crate::storage::Format;
use crate::{Error, ErrorKind, Result};

/// How many of the latest dispatches a piece tries to join.
const OPEN_DISPATCHES: usize = 16;

#[derive(Clone, Copy)]
pub struct Limits {
    pub window_bytes: u64,
    pub windows: usize,
    pub table_words: usize,
    pub workgroup_bytes: usize,
    pub is_software: bool,
}

/// One pass over a list.
pub struct Pass<'a> {
    pub variants: Variants,
    pub streams: Vec<&'a [Region<'a>]>,
    pub lens: &'a [usize],
}

/// The part of a tensor in which every stream stays within one window.
pub struct Piece {
    pub tensor: usize,
    pub chunks: usize,
    start: usize,
    len: usize,
    first_total: usize,
    rounds: usize,
    grain: Grain,
}

pub struct Dispatch {
    variant: usize,
    grain: Grain,
    rounds: usize,
    /// The address at which each window starts.
    pub windows: Vec<u64>,
    pub workgroups: usize,
    first_workgroups: Vec<u32>,
    rows: Vec<u32>,
}

impl Limits {
    fn geometry(self, variant: &Variant, grain: Grain) -> Geometry {
        geometry(variant, grain, self.is_software, self.workgroup_bytes)
    }

    fn window_of(self, address: u64) -> u64 {
        address & !(self.window_bytes - 1)
    }

    /// The `kw_Place` of an address, after adding its window to `windows`.
    pub fn place(self, address: u64, windows: &mut Vec<u64>) -> [u32; 2] {
        let window = self.window_of(address);
        let index = windows.iter().position(|&known| known == window).unwrap_or_else(|| {
            windows.push(window);
            windows.len() - 1
        });
        [index as u32, (address - window) as u32]
    }

    /// The elements of `region` that lie in its first window.
    pub fn within_window(self, region: Region) -> usize {
        let room = self.window_of(region.address()) + self.window_bytes - region.address();
        if region.bytes() as u64 <= room {
            region.len()
        } else {
            room as usize / region.format().size()
        }
    }

    pub fn check_walked(self, region: Region) -> Result<()> {
        match self.within_window(region) {
            within if within == region.len() => Ok(()),
            within => Err(cannot_walk(format!(
                "each tensor must lie within one binding of {} bytes, and one that spans {} \
                 elements leaves its binding after {within}",
                self.window_bytes,
                region.len()
            ))),
        }
    }
}

fn cannot_walk(limit: String) -> Error {
    let message = format!(
        "with strides or broadcasting on wgpu, {limit}; `narrow` the outermost axis, and launch \
         for each part"
    );
    Error::new(ErrorKind::Unsupported, message)
}

pub fn too_large(what: &str) -> Error {
    let message = format!("{what} too large for one binding on this adapter; split the launch");
    Error::new(ErrorKind::Unsupported, message)
}

/// The coarsest grain that can reach a region and nothing beside it.
fn grain(region: Region) -> Grain {
    // Only our own allocations are padded to whole vectors.
    let ends_well = region.loan().is_none() || region.bytes().is_multiple_of(16);
    // A vector of bytes would take 16 copies of the kernel.
    let suits = region.format().size() > 1 && !matches!(region.format(), Format::Words(_));
    match region.address() % 16 {
        0 if ends_well && suits => Grain::Vectors,
        offset if offset % 4 == 0 => Grain::Words,
        _ => Grain::Ragged,
    }
}

impl Pass<'_> {
    /// The grain of a launch with strides. That cannot be cut into pieces.
    fn walked_grain(&self, limits: Limits) -> Result<Option<Grain>> {
        let variant = &self.variants.all[0];
        let Some(gait) = &variant.gait else { return Ok(None) };
        let regions = self.streams.iter().map(|regions| regions[0]);
        regions.clone().try_for_each(|region| limits.check_walked(region))?;
        if gait.is_wide {
            return Err(cannot_walk(format!("a launch has at most {NARROW} elements")));
        }
        let finest = regions.map(grain).min().unwrap_or(Grain::Ragged);
        let fits =
            |&grain: &Grain| grain <= finest && limits.geometry(variant, grain).width <= gait.width;
        Ok([Grain::Vectors, Grain::Words, Grain::Ragged].into_iter().find(fits))
    }

    /// The pieces, in the list's order. Their totals are numbered so too, wherever they lie.
    pub fn pieces(&self, limits: Limits) -> Result<Vec<Piece>> {
        let lens = self.lens.iter().copied();
        let elements: usize = lens.clone().sum();
        let shapes = self.variants.all.iter().map(|variant| {
            [Grain::Ragged, Grain::Words, Grain::Vectors].map(|grain| {
                let geometry = limits.geometry(variant, grain);
                (geometry, rounds(variant, geometry, elements))
            })
        });
        let shapes: Vec<_> = shapes.collect();
        let (reduces, walked) =
            (self.variants.all[0].combiner.is_some(), self.walked_grain(limits)?);

        let (mut pieces, mut first_total) = (Vec::with_capacity(lens.len()), 0);
        for (tensor, whole) in lens.enumerate() {
            let mut start = 0;
            loop {
                let rests = self.streams.iter().map(|regions| regions[tensor].part(start, whole));
                let (len, finest) = match walked {
                    Some(grain) => (whole, grain),
                    None => rests.fold((whole, Grain::Vectors), |(len, finest), rest| {
                        (len.min(limits.within_window(rest)), finest.min(grain(rest)))
                    }),
                };
                let (geometry, rounds) = shapes[self.variants.index_of(tensor)][finest as usize];
                let chunks = geometry.chunks(len, rounds, reduces);
                if chunks > 0 {
                    pieces.push(Piece {
                        tensor,
                        chunks,
                        start,
                        len,
                        first_total,
                        rounds,
                        grain: finest,
                    });
                }
                (start, first_total) = (start + len, first_total + chunks);
                if start == whole {
                    break;
                } else if len == 0 {
                    return Err(too_large("a `PerTensor` is"));
                }
            }
        }
        Ok(pieces)
    }

    /// Every dispatch binds `common` first, and has `argument_words` in its table. It binds more than
    /// `usual` windows only if one tensor needs that.
    pub fn dispatches(
        &self,
        pieces: &[Piece],
        common: &[u64],
        argument_words: usize,
        limits: Limits,
        usual: usize,
    ) -> Result<Vec<Dispatch>> {
        let room = limits.table_words.saturating_sub(LAUNCH_WORDS + argument_words);
        let most_rows = room / (1 + row_words(self.streams.len()));
        let mut dispatches: Vec<Dispatch> = Vec::new();
        let (mut addresses, mut needed) = (Vec::new(), Vec::new());
        for piece in pieces {
            let variant = self.variants.index_of(piece.tensor);
            addresses.clear();
            needed.clear();
            // An empty tensor has no memory, and so no window.
            for regions in self.streams.iter().filter(|_| piece.len > 0) {
                addresses.push(regions[piece.tensor].part(piece.start, piece.len).address());
                limits.place(addresses[addresses.len() - 1], &mut needed);
            }

            let fits = |dispatch: &Dispatch| {
                let new = needed.iter().filter(|window| !dispatch.windows.contains(window)).count();
                (dispatch.variant, dispatch.grain) == (variant, piece.grain)
                    && (new == 0 || dispatch.windows.len() + new <= usual.min(limits.windows))
                    && dispatch.first_workgroups.len() < most_rows
                    && dispatch.workgroups + piece.chunks <= i32::MAX as usize
            };
            let open = dispatches.len().saturating_sub(OPEN_DISPATCHES);
            let index = dispatches[open..].iter().rposition(fits).map(|index| open + index);
            let index = index.unwrap_or_else(|| {
                dispatches.push(Dispatch {
                    variant,
                    grain: piece.grain,
                    rounds: piece.rounds,
                    windows: common.to_vec(),
                    workgroups: 0,
                    first_workgroups: Vec::new(),
                    rows: Vec::new(),
                });
                dispatches.len() - 1
            });

            let Dispatch { windows, workgroups, first_workgroups, rows, .. } =
                &mut dispatches[index];
            first_workgroups.push(*workgroups as u32);
            *workgroups += piece.chunks;
            rows.extend([piece.len, piece.tensor, piece.first_total].map(|field| field as u32));
            rows.extend(bytemuck::cast::<_, [u32; 2]>(piece.start as u64));
            for stream in 0..self.streams.len() {
                rows.extend(addresses.get(stream).map_or([0; 2], |&at| limits.place(at, windows)));
            }
            if windows.len() > limits.windows {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!(
                        "its arguments lie in {} buffers, and this adapter binds {}; split the kernel",
                        windows.len(),
                        limits.windows
                    ),
                ));
            }
        }
        Ok(dispatches)
    }
}

fn rounds(variant: &Variant, geometry: Geometry, elements: usize) -> usize {
    // wgpu does not tell a GPU's size, and 2,048 workgroups fill any.
    // A merge of totals is small, and another pass would cost more than its idle threads do.
    if variant.merges {
        LONGEST_RUN
    } else {
        geometry.rounds(elements, variant.combiner.is_some(), 2048)
    }
}

impl Dispatch {
    /// The first `common` windows hold values.
    pub fn program(&self, pass: &Pass, common: usize, quirks: Quirks) -> Program {
        let variant = pass.variants.all[self.variant].clone();
        Program { variant, windows: self.windows.len(), common, grain: self.grain, quirks }
    }

    /// The contents of `kw_table`. `places` are those of the totals and of the alarm.
    pub fn table(&self, places: [[u32; 2]; 2], arguments: &[u32]) -> Vec<u32> {
        let header =
            [self.first_workgroups.len(), self.workgroups, self.rounds].map(|field| field as u32);
        [&header[..], places.as_flattened(), arguments, &self.first_workgroups, &self.rows].concat()
    }
}

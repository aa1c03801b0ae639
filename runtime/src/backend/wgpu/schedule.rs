//! Packs the tensors of a launch into as few dispatches as the limit on bindings allows.

use super::source::{LAUNCH_WORDS, Program, geometry, row_words};
use crate::backend::gpu::{Geometry, LONGEST_RUN, Variant};
use crate::memory::Region;
use crate::{Error, ErrorKind, Result};

/// Each window is another case in every load, so a dispatch takes more only if one tensor must.
const USUAL_WINDOWS: usize = 7;

#[derive(Clone, Copy)]
pub struct Limits {
    pub window_bytes: u64,
    pub windows: usize,
    pub table_words: usize,
}

/// One pass over a list.
pub struct Pass<'a> {
    pub variants: Vec<Variant>,
    pub variant_of: Vec<usize>,
    pub streams: Vec<&'a [Region<'a>]>,
}

/// The part of a tensor in which every stream stays within one window.
pub struct Piece {
    pub tensor: usize,
    pub chunks: usize,
    start: usize,
    len: usize,
    first_total: usize,
    rounds: usize,
    ragged: bool,
}

pub struct Dispatch {
    variant: usize,
    ragged: bool,
    rounds: usize,
    /// The address at which each window starts.
    pub windows: Vec<u64>,
    pub workgroups: usize,
    first_workgroups: Vec<u32>,
    rows: Vec<u32>,
}

impl Limits {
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
        region.len().min(room as usize / region.format().size())
    }
}

pub fn too_large(what: &str) -> Error {
    let message = format!("{what} too large for one binding on this adapter; split the launch");
    Error::new(ErrorKind::Unsupported, message)
}

impl Pass<'_> {
    /// The pieces, in the list's order. Their totals are numbered so too, wherever they lie.
    pub fn pieces(&self, limits: Limits) -> Result<Vec<Piece>> {
        let lens = self.streams[0].iter().map(Region::len);
        let elements: usize = lens.clone().sum();
        let shapes = self.variants.iter().map(|variant| {
            [false, true].map(|ragged| {
                let geometry = geometry(variant, ragged);
                (geometry, rounds(variant, geometry, elements))
            })
        });
        let shapes: Vec<_> = shapes.collect();
        let reduces = self.variants[0].combiner.is_some();

        let (mut pieces, mut first_total) = (Vec::with_capacity(lens.len()), 0);
        for (tensor, whole) in lens.enumerate() {
            let mut start = 0;
            loop {
                let rests = self.streams.iter().map(|regions| regions[tensor].part(start, whole));
                let len = rests.clone().map(|rest| limits.within_window(rest)).min().unwrap_or(0);
                let ragged = len > 0 && rests.into_iter().any(|rest| rest.address() % 4 != 0);
                let (geometry, rounds) = shapes[self.variant_of[tensor]][usize::from(ragged)];
                let chunks = geometry.chunks(len, rounds, reduces);
                if chunks > 0 {
                    pieces.push(Piece { tensor, chunks, start, len, first_total, rounds, ragged });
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

    /// Every dispatch binds `common` first, and has `argument_words` in its table.
    pub fn dispatches(
        &self,
        pieces: &[Piece],
        common: &[u64],
        argument_words: usize,
        limits: Limits,
    ) -> Result<Vec<Dispatch>> {
        let room = limits.table_words.saturating_sub(LAUNCH_WORDS + argument_words);
        let most_rows = room / (1 + row_words(self.streams.len()));
        let mut dispatches: Vec<Dispatch> = Vec::new();
        let mut needed = Vec::new();
        for piece in pieces {
            let variant = self.variant_of[piece.tensor];
            let parts = self
                .streams
                .iter()
                .map(|regions| regions[piece.tensor].part(piece.start, piece.len));
            // An empty tensor has no memory, and so no window.
            let addresses = parts.map(|part| (piece.len > 0).then(|| part.address()));
            needed.clear();
            for address in addresses.clone().flatten() {
                limits.place(address, &mut needed);
            }

            let fits = |dispatch: &Dispatch| {
                let new = needed.iter().filter(|window| !dispatch.windows.contains(window)).count();
                (dispatch.variant, dispatch.ragged) == (variant, piece.ragged)
                    && (new == 0
                        || dispatch.windows.len() + new <= USUAL_WINDOWS.min(limits.windows))
                    && dispatch.first_workgroups.len() < most_rows
                    && dispatch.workgroups + piece.chunks <= i32::MAX as usize
            };
            let index = dispatches.iter().rposition(fits).unwrap_or_else(|| {
                dispatches.push(Dispatch {
                    variant,
                    ragged: piece.ragged,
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
            rows.extend(
                addresses
                    .flat_map(|address| address.map_or([0; 2], |at| limits.place(at, windows))),
            );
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
    // A fold is small, and another pass would cost more than its idle threads do.
    if variant.folds { LONGEST_RUN } else { geometry.rounds(elements, variant.combiner.is_some()) }
}

impl Dispatch {
    pub fn program(&self, pass: &Pass, rations_loops: bool) -> Program {
        let variant = pass.variants[self.variant].clone();
        Program { variant, windows: self.windows.len(), ragged: self.ragged, rations_loops }
    }

    /// The contents of `kw_table`. `places` are those of the totals and of the alarm.
    pub fn table(&self, places: [[u32; 2]; 2], arguments: &[u32]) -> Vec<u32> {
        let header =
            [self.first_workgroups.len(), self.workgroups, self.rounds].map(|field| field as u32);
        [&header[..], places.as_flattened(), arguments, &self.first_workgroups, &self.rows].concat()
    }
}

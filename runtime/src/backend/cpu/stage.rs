//! One column of the kernel's loop: memory itself where that will do, or else a copy.

use std::mem::swap;

use bytemuck::{cast_slice, cast_slice_mut};

use super::convert::{Staging, count_from};
use super::fold::Folder;
use super::strided::Path;
use super::{Chunk, memory};
use crate::kernel::{Access, Column, TILE};
use crate::memory::Region;
use crate::plan::{Operand, Plan, role};
use crate::storage::Format;

/// In elements.
const PREFETCH_DISTANCE: usize = 4 * TILE;

pub(super) struct Stage<'a> {
    /// None for a result that is reduced or dropped.
    operand: Option<&'a Operand<'a>>,
    /// Takes the place of the operand's tensor.
    substitute: Option<Region<'a>>,
    access: Access,
    pub staging: Staging,
    /// The chunk's tensor, if this is a stream, and whether it is stored as a column is.
    tensor: Option<(Region<'a>, bool)>,
    path: Option<Path<'a>>,
    sink: Option<Sink<'a>>,
}

/// What a fold has combined so far.
struct Sink<'a> {
    folder: Folder<'a>,
    running: Staging,
    identity: Vec<u32>,
}

/// Where a tile's elements are.
enum Place<'a> {
    /// In just the form of a column.
    Column(Region<'a>),
    Consecutive(Region<'a>),
    Scattered(Region<'a>, Path<'a>),
}

impl<'a> Stage<'a> {
    pub fn new(plan: &'a Plan<'a>, column: usize, substitute: Option<Region<'a>>) -> Self {
        let (def, walk) = (plan.kernel().def(), plan.walk());
        let (_, access, shape) = role(def, column);
        let stride = if shape.is_primitive() || column == def.params.len() { TILE } else { 1 };
        let path =
            walk.and_then(|it| it.track_of(column)).map(|(space, track)| Path { space, track });
        let fold = walk.filter(|walk| walk.is_sink(column)).and_then(|walk| walk.fold.as_ref());
        let sink = fold.map(|fold| {
            let (mut running, identity) =
                (Staging::new(shape, TILE), fold.combiner.identity(shape));
            running.fill(0..TILE, &identity);
            Sink { folder: Folder { combiner: &fold.combiner, shape }, running, identity }
        });
        let (operand, staging) = (plan.operands().get(column), Staging::new(shape, stride));
        Self { operand, substitute, access, staging, tensor: None, path, sink }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.operand, Some(Operand::Stream(_)))
    }

    /// Finds the chunk's tensor, or fills the column if it is the same for the whole chunk.
    pub fn begin(&mut self, chunk: Chunk) {
        // SAFETY: a plan writes only its streams and totals, which share no element with a value.
        let stored = |region| cast_slice(unsafe { memory::shared(region) });
        let value: &[u32] = match self.operand {
            Some(Operand::Host(words)) => words,
            Some(Operand::Scalar(value)) => stored(*value),
            Some(Operand::PerTensor(values)) => stored(values.part(chunk.tensor, 1)),
            Some(Operand::Stream(regions)) => {
                let region = self.substitute.unwrap_or(regions[chunk.tensor]);
                let format = region.format();
                let is_words = !matches!(format, Format::Words(_)) && format.size() >= 4;
                self.tensor = Some((region, is_words));
                return;
            }
            _ => return,
        };
        self.staging.fill(0..chunk.len.min(self.staging.stride), value);
    }

    #[inline(always)]
    fn place<const WALKS: bool>(&self, tile: Chunk, prefetches: bool) -> Option<Place<'a>> {
        let (whole, is_words) = self.tensor?;
        let start = match self.path.filter(|_| WALKS).map(|path| (path, path.consecutive(tile))) {
            None => tile.start,
            Some((_, Some(start))) => start,
            Some((path, None)) => return Some(Place::Scattered(whole, path)),
        };
        if prefetches {
            memory::prefetch(whole.part(start + PREFETCH_DISTANCE, tile.len));
        }
        let region = whole.part(start, tile.len);
        Some(if is_words && tile.len == TILE {
            Place::Column(region)
        } else {
            Place::Consecutive(region)
        })
    }

    #[inline(always)]
    pub fn load<const WALKS: bool>(&mut self, tile: Chunk) -> Column<'_> {
        let is_sink = WALKS && self.sink.is_some();
        let place = if is_sink { None } else { self.place::<WALKS>(tile, true) };
        // SAFETY, throughout: an element that is written is in no other stream, and this tile is ours
        // alone. Streams may interleave, so a slice covers only a tile's own elements.
        // Only `store` could write them, and that runs after the kernel.
        match (place, self.operand) {
            (Some(Place::Column(region)), _) if self.access.writes() => {
                // SAFETY: see above.
                return Column::Exclusive(cast_slice_mut(unsafe { memory::exclusive(region) }));
            }
            _ if !self.access.reads() => {}
            (Some(Place::Column(region)), _) => {
                // SAFETY: see above.
                return Column::Shared(cast_slice(unsafe { memory::shared(region) }));
            }
            (Some(Place::Consecutive(region)), _) => {
                // SAFETY: see above.
                self.staging.decode(region.format(), unsafe { memory::shared(region) });
            }
            (Some(Place::Scattered(region, path)), _) => with_room(region, tile, |bytes| {
                // SAFETY: see above.
                unsafe { path.gather(region, tile, bytes) };
                self.staging.decode(region.format(), bytes);
            }),
            (None, Some(Operand::Index)) => self.count(tile),
            (None, Some(Operand::Unused)) if self.access.writes() => self.staging.words().fill(0),
            (None, _) => {}
        }
        Column::Exclusive(self.staging.words())
    }

    fn count(&mut self, tile: Chunk) {
        let column = self.staging.words();
        match self.path {
            None => count_from(tile.start, column),
            Some(path) if column.len() == TILE => {
                path.each(tile, |lane, at| column[lane] = at as u32)
            }
            Some(path) => path.each(tile, |lane, at| cast_slice_mut(column)[lane] = at as u64),
        }
    }

    /// Does what is due with the values that the kernel has left in the column.
    #[inline(always)]
    pub fn finish<const WALKS: bool>(&mut self, tile: Chunk) {
        match &mut self.sink {
            Some(sink) if WALKS => {
                sink.folder.accumulate(&mut sink.running, &mut self.staging, tile.len)
            }
            _ if self.access.writes() => self.store::<WALKS>(tile, false),
            _ => {}
        }
    }

    /// Writes a sink's results, and starts it afresh.
    pub fn drain(&mut self, results: Chunk) {
        let Some(sink) = &mut self.sink else { return };
        swap(&mut sink.running, &mut self.staging);
        sink.running.fill(0..TILE, &sink.identity);
        self.store::<true>(results, true);
    }

    #[inline(always)]
    fn store<const WALKS: bool>(&mut self, tile: Chunk, is_staged: bool) {
        match self.place::<WALKS>(tile, false) {
            Some(Place::Column(_)) if !is_staged => {}
            Some(Place::Column(region) | Place::Consecutive(region)) => {
                // SAFETY: these elements are in no other stream, and this tile is ours alone.
                self.staging.encode(region.format(), unsafe { memory::exclusive(region) });
            }
            Some(Place::Scattered(region, path)) => with_room(region, tile, |bytes| {
                self.staging.encode(region.format(), bytes);
                // SAFETY: as above.
                unsafe { path.scatter(region, tile, bytes) };
            }),
            None => {}
        }
    }
}

/// Lends `work` as many bytes as a tile of `region` has.
#[inline(never)]
fn with_room(region: Region, tile: Chunk, work: impl FnOnce(&mut [u8])) {
    work(&mut cast_slice_mut(&mut [0_u64; TILE])[..tile.len * region.format().size()]);
}

//! Finds borrowed tensors that share memory.

use std::collections::BTreeMap;

use crate::base::Layout;
use crate::device::Region;

/// The low bits of a region's key, under its device's number and its address.
const INDEX_BITS: u32 = 40;

/// The positions of two regions that overlap, of which at least one is written.
pub(crate) fn find<'a>(regions: impl Iterator<Item = (Region<'a>, bool)>) -> Option<[usize; 2]> {
    // A step on borrowed tensors spends much of its time here, and plain integers sort fastest.
    let (mut devices, mut keys, mut spans) = (Vec::new(), Vec::new(), Vec::new());
    regions.enumerate().filter(|(_, (region, _))| region.len() > 0).for_each(
        |(position, (region, is_written))| {
            let device =
                devices.iter().position(|&it| it == region.device()).unwrap_or_else(|| {
                    devices.push(region.device());
                    devices.len() - 1
                });
            let start = (device as u128) << 64 | u128::from(region.address());
            keys.push(start << INDEX_BITS | spans.len() as u128);
            spans.push((region.bytes(), is_written, position));
        },
    );
    keys.sort_unstable();

    // The furthest end so far, of any span and of a written one, with its position.
    let (mut any, mut written) = ((0, 0), (0, 0));
    for key in keys {
        let (bytes, is_written, position) = spans[(key % (1 << INDEX_BITS)) as usize];
        let (start, end) = (key >> INDEX_BITS, (key >> INDEX_BITS) + bytes as u128);
        let (reached, other) = if is_written { any } else { written };
        if start < reached {
            return Some([position.min(other), position.max(other)]);
        }
        any = any.max((end, position));
        if is_written {
            written = (end, position);
        }
    }
    None
}

/// Whether two tensors may share a byte. One without a layout fills its region.
///
/// This is exact, except that it answers yes for strides so irregular that the search is too long.
pub(crate) fn may_share(tensors: [(Region, Option<&Layout>); 2]) -> bool {
    const MOST_STEPS: usize = 1 << 16;

    let [(one, _), (other, _)] = tensors;
    if find([(one, true), (other, true)].into_iter()).is_none() {
        return false;
    }
    // Count one's bytes up from its lowest, and the other's down from its highest. They meet if the
    // two counts can add up to the distance between those ends.
    let distance = other.address() + other.bytes() as u64 - 1 - one.address();
    let mut most_of_stride = BTreeMap::<u64, u64>::new();
    for (region, layout) in tensors {
        let run = if layout.is_some() { region.format().size() } else { region.bytes() };
        *most_of_stride.entry(1).or_default() += run as u64 - 1;
        let axes = layout.iter().flat_map(|layout| layout.shape.iter().zip(&layout.strides));
        for (&len, &stride) in axes.filter(|&(&len, &stride)| len > 1 && stride != 0) {
            let bytes = (stride.unsigned_abs() * run) as u64;
            *most_of_stride.entry(bytes).or_default() += len as u64 - 1;
        }
    }
    can_add_up(&Vec::from_iter(most_of_stride), distance, &mut { MOST_STEPS })
}

/// Whether multiples of these ascending strides, each taken at most so many times, can make `total`.
/// It also answers yes when it runs out of `steps`.
fn can_add_up(terms: &[(u64, u64)], total: u64, steps: &mut usize) -> bool {
    let Some((&(stride, most), finer)) = terms.split_last() else { return total == 0 };
    let reach: u64 = finer.iter().map(|(stride, most)| stride * most).sum();
    let least = total.saturating_sub(reach).div_ceil(stride);
    (least..=most.min(total / stride)).any(|times| {
        *steps = steps.saturating_sub(1);
        *steps == 0 || can_add_up(finer, total - times * stride, steps)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::base::Format;

    #[test]
    fn sharing_agrees_with_a_list_of_the_bytes() {
        let (memory, mut random) = ([0_u32; 200], fastrand::Rng::with_seed(1));
        let mut answers = [0; 2];
        for _ in 0..20_000 {
            let [(one, ours), (other, theirs)] = [(); 2].map(|()| {
                let shape = [(); 3].map(|()| random.usize(1..4));
                let strides = [(); 3].map(|()| random.isize(-12..13));
                let layout = Layout::new(&shape, &strides).unwrap();
                let format = [Format::U8, Format::F16, Format::F32][random.usize(..3)];
                let all = Region::of_slice(crate::backend::cpu(), &memory).cast(format);
                let region = all.part(random.usize(..20), layout.span());
                let is_flat = random.u8(..8) == 0;
                let elements = match is_flat {
                    true => Vec::from_iter(0..region.len()),
                    false => Vec::from_iter((0..shape.iter().product()).map(|at: usize| {
                        let index =
                            [at / shape[2] / shape[1], at / shape[2] % shape[1], at % shape[2]];
                        let offset = index.iter().zip(strides).map(|(&it, by)| it as isize * by);
                        layout.origin().wrapping_add_signed(offset.sum())
                    })),
                };
                let starts = elements.into_iter().map(|at| region.part(at, 1).address());
                let bytes = starts.flat_map(|start| start..start + format.size() as u64);
                ((region, (!is_flat).then_some(layout)), HashSet::<u64>::from_iter(bytes))
            });
            let found = may_share([(one.0, one.1.as_ref()), (other.0, other.1.as_ref())]);
            assert_eq!(found, !ours.is_disjoint(&theirs));
            answers[usize::from(found)] += 1;
        }
        assert!(answers.iter().all(|&count| count > 2000), "{answers:?}");
    }
}

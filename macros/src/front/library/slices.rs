//! The methods of arrays and slices. A slice's field `len` is a `u32`.

use super::Definitions;

pub const ARRAYS: Definitions = definitions! {
    fn map(self, f) {
        let mut results = as_long_as(self);
        for (result, item) in results.iter_mut().zip(self) { *result = f(item); }
        results
    }
};

pub const SLICES: Definitions = definitions! {
    fn len(&self) { self.len as usize }
    fn is_empty(&self) { self.len == 0 }
    fn as_slice(&self) { self }
    fn as_mut_slice(&mut self) { self }
    fn iter(&self) { self.into_iter() }
    fn iter_mut(&mut self) { self.into_iter() }

    fn get(&self, index: usize) { if index < self.len() { Some(self[index]) } else { None } }
    fn first(&self) { self.get(0) }
    fn last(&self) { self.get(self.len() - 1) }
    fn contains(&self, wanted) { self.iter().any(|item| item == wanted) }
    fn partition_point(&self, f) {
        let (mut low, mut high) = (0_u32, self.len);
        while low < high {
            let middle = low + (high - low) / 2;
            if f(item(self, middle)) { low = middle + 1; } else { high = middle; }
        }
        low as usize
    }

    fn split_at(&self, middle: usize) { (self[..middle], self[middle..]) }
    fn split_at_mut(&mut self, middle: usize) { (self[..middle], self[middle..]) }
    fn windows(&self, size: usize) {
        if size == 0 { panic() }
        counted(size <= self.len(), self.len - size as u32, |at| view(self, at, size as u32))
    }
    fn chunks(&self, size: usize) { chunks(self, size) }
    fn chunks_mut(&mut self, size: usize) { chunks(self, size) }
    fn chunks_exact(&self, size: usize) { whole_chunks(self, size) }
    fn chunks_exact_mut(&mut self, size: usize) { whole_chunks(self, size) }

    fn fill(&mut self, value) { for item in self { *item = value; } }
    fn fill_with(&mut self, f) { for item in self { *item = f(); } }
    fn copy_from_slice(&mut self, from: &[_]) {
        if self.len != from.len { panic() }
        for (item, new) in self.iter_mut().zip(from) { *item = new; }
    }
    fn clone_from_slice(&mut self, from: &[_]) { self.copy_from_slice(from) }
    fn swap(&mut self, a: usize, b: usize) { (self[a], self[b]) = (self[b], self[a]); }
    fn reverse(&mut self) {
        for at in 0..self.len / 2 { swap(item(self, at), item(self, self.len - 1 - at)); }
    }
    fn rotate_left(&mut self, by: usize) { self[..by].reverse(); self[by..].reverse(); self.reverse(); }
    fn rotate_right(&mut self, by: usize) { self.rotate_left(self.len() - by) }

    // An insertion sort, which is stable.
    fn sort_by(&mut self, f) {
        for end in 1..self.len {
            for at in (0..end).rev() {
                if !f(&item(self, at + 1), &item(self, at)).is_lt() { break; }
                swap(item(self, at), item(self, at + 1));
            }
        }
    }
    fn sort(&mut self) { self.sort_by(|a, b| a.cmp(b)) }
    fn sort_by_key(&mut self, f) { self.sort_by(|a, b| f(a).cmp(f(b))) }
    fn sort_unstable(&mut self) { self.sort() }
    fn sort_unstable_by(&mut self, f) { self.sort_by(f) }
    fn sort_unstable_by_key(&mut self, f) { self.sort_by_key(f) }
};

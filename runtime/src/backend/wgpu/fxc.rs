//! A rewrite for FXC, the compiler that DirectX 12 falls back on.
//!
//! FXC cannot write at a computed index to an array inside a struct, and a kernel's arrays are all
//! in one, as its field `items`. So such a write goes to a bare copy of the array, which is then
//! stored back. That costs a copy for each write, and so other back ends do without it.

const ARRAY: &str = ".items";

/// Rewrites each such write. The compiler prints a statement to a line, and an index as a name.
pub fn write_through_copies(source: &str) -> String {
    let mut copies = 0;
    let lines = source.lines().map(|line| match line.trim_start().split_once(" = ") {
        Some((place, value)) if !place.contains(' ') && computed_index(place).is_some() => {
            assignment(place, value, &mut copies) + "\n"
        }
        _ => format!("{line}\n"),
    });
    lines.collect()
}

/// `value` ends in the statement's semicolon.
fn assignment(place: &str, value: &str, copies: &mut usize) -> String {
    let Some(index) = computed_index(place) else { return format!("{place} = {value}") };
    let ((array, element), copy) = (place.split_at(index), format!("kw_copy{copies}"));
    *copies += 1;
    let write = assignment(&format!("{copy}{element}"), value, copies);
    format!("var {copy} = {array}; {write} {array} = {copy};")
}

/// Where the first index into a struct's array begins that is not a number.
fn computed_index(place: &str) -> Option<usize> {
    let mut indices = place.match_indices(ARRAY).map(|(at, _)| at + ARRAY.len());
    indices.find(|&at| {
        let index = place[at..].strip_prefix('[');
        index.is_some_and(|index| !index.starts_with(|first: char| first.is_ascii_digit()))
    })
}

#[cfg(test)]
mod tests {
    use super::write_through_copies;

    #[test]
    fn only_a_write_at_a_computed_index_changes() {
        let unchanged = "let t_1: u32 = a_0.items[t_2];\n  a_0.items[1] = a_0.items[t_2];\n";
        assert_eq!(write_through_copies(unchanged), unchanged);
        assert_eq!(
            write_through_copies("  (*a_0).items[2].items[t_1].row_0.items[t_2] = 1u;"),
            "var kw_copy0 = (*a_0).items[2].items; var kw_copy1 = kw_copy0[t_1].row_0.items; \
             kw_copy1[t_2] = 1u; kw_copy0[t_1].row_0.items = kw_copy1; \
             (*a_0).items[2].items = kw_copy0;\n"
        );
    }
}

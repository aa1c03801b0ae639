//! A test for every row that a kernel can spell, on each of its types.

use std::fmt::Write;

use crate::Prim;
use crate::ops::{self, Accuracy, Instance};

/// Rows share a kernel, which picks one by a `match`, since compiling is what takes the time.
const ROWS_IN_A_KERNEL: usize = 16;

const OPERATORS: &str = "add + sub - mul * div / rem % shl << shr >> bitand & bitor | bitxor ^ \
    eq == ne != lt < le <= gt > ge >= neg - not !";

pub fn operator(name: &str) -> Option<&'static str> {
    let mut words = OPERATORS.split(' ');
    words.find(|&word| word == name).and_then(|_| words.next())
}

/// The instances on one type that a kernel can spell.
pub fn instances(on: Prim) -> Vec<Instance> {
    let mut names: Vec<_> = ops::all()
        .filter(|op| op.is_method || operator(op.name).is_some())
        .map(|op| op.name)
        .collect();
    names.sort_unstable();
    names.dedup();
    let casts = Prim::ALL
        .into_iter()
        .filter(|to| !to.is_half())
        .filter_map(|to| ops::find("as", on, Some(to)));
    names.into_iter().filter_map(|name| ops::find(name, on, None)).chain(casts).collect()
}

/// The row as a user would write it, with operands made from `a`, `b` and `c` of type `on`.
fn spelled(row: Instance, on: Prim) -> String {
    let operands = ["a", "b", "c"].into_iter().zip(row.operands()).map(|(name, ty)| match ty {
        _ if ty == row.on => name.to_owned(),
        Prim::Bool => format!("({name} & 1 == 1)"),
        _ if row.op.name == "from_bits" => format!("({name}.to_bits() ^ 0x10)"),
        _ => format!("({name} as {})", ty.name()),
    });
    let operands: Vec<_> = operands.collect();
    match (row.to, operator(row.op.name), &operands[..]) {
        (Some(to), ..) if on == Prim::Bool && to.is_float() => format!("{}::from(a)", to.name()),
        (Some(to), ..) => format!("a as {}", to.name()),
        (_, Some(sign), [a]) => format!("{sign}{a}"),
        (_, Some(sign), [a, b]) => format!("{a} {sign} {b}"),
        _ => format!("{}::{}({})", on.name(), row.op.name, operands.join(", ")),
    }
}

fn is_wide(row: &Instance) -> bool {
    [row.operands(), row.results()]
        .concat()
        .iter()
        .any(|ty| matches!(ty, Prim::F64 | Prim::U64 | Prim::I64))
}

/// An arm that gives the bits of the row's one or two results.
fn arm(which: usize, row: Instance) -> String {
    let results = row.results();
    let bits = |at: usize| match results.get(at) {
        Some(ty) if ty.is_float() => format!("r{at}.to_bits() as usize"),
        Some(_) => format!("r{at} as usize"),
        None => "0".into(),
    };
    let pattern = if results.len() == 1 { "r0" } else { "(r0, r1)" };
    format!("{which} => {{ let {pattern} = {}; ({}, {}) }}", spelled(row, row.on), bits(0), bits(1))
}

fn description(row: Instance) -> String {
    let promise = match row.op.accuracy {
        Accuracy::Exact => "Promise::Exact".into(),
        Accuracy::Rounded => "Promise::Rounded".into(),
        Accuracy::Within(ulps) => {
            let truth = match row.op.name {
                "acosh" => "if a < 1.0 { f64::NAN } else { libm::acosh(a) }".into(),
                name @ ("asinh" | "atanh") => format!("libm::{name}(a)"),
                _ => spelled(row, Prim::F64),
            };
            let truth = if row.results().len() == 1 { format!("({truth}, 0.0)") } else { truth };
            let words = ulps.split(' ').map(|word| {
                if word.parse::<u8>().is_ok() { format!("{word}.0") } else { word.into() }
            });
            let ulps = words.collect::<Vec<_>>().join(" ");
            format!("Promise::Within {{ truth: |a, b| {truth}, ulps: |a, b| {ulps} }}")
        }
    };
    let floats = row.results().iter().all(|ty| ty.is_float()).then(|| row.results()[0].words());
    format!("Row {{ name: {:?}, float_words: {floats:?}, promise: {promise} }}", row.symbol())
}

/// Statements that check the kernel `rows` again, through one whose parameters tensors can hold.
fn on_tensors(ty: &str, number: usize) -> String {
    format!(
        "#[kernel] fn words(w: &mut u32, x: &mut u32, y: &mut u32, z: &mut u32, which: u32, a: {ty}, b: {ty}, c: {ty}) {{
            let (first, second) = rows(which, a, b, c);
            (*w, *x, *y, *z) = (first as u32, (first >> 32) as u32, second as u32, (second >> 32) as u32);
        }}
        check_on_tensors::<{ty}>(described, {number}, rows, |[w, x, y, z], which, [a, b, c]| {{
            words::launch(w, x, y, z, which, a, b, c)
        }});"
    )
}

pub fn tests() -> String {
    let mut text = String::new();
    // `everyday` tests the 16-bit floats, whose few rows are no casts in Rust.
    for on in Prim::ALL.into_iter().filter(|on| !on.is_half()) {
        let (wide, narrow): (Vec<_>, Vec<_>) = instances(on).into_iter().partition(is_wide);
        for (number, rows) in
            narrow.chunks(ROWS_IN_A_KERNEL).chain(wide.chunks(ROWS_IN_A_KERNEL)).enumerate()
        {
            let arms: Vec<_> =
                rows.iter().enumerate().map(|(which, &row)| arm(which, row)).collect();
            let descriptions: Vec<_> = rows.iter().map(|&row| description(row)).collect();
            let (ty, wide) = (on.name(), is_wide(&rows[0]));
            let (arms, descriptions) = (arms.join("\n"), descriptions.join(",\n"));
            let has_tensors = !wide && matches!(on, Prim::F32 | Prim::U32 | Prim::I32);
            let on_tensors = if has_tensors { on_tensors(ty, number) } else { String::new() };
            let _ = writeln!(
                text,
                "#[test] fn {ty}_{number}() {{
                    #[kernel] fn rows(which: u32, a: {ty}, b: {ty}, c: {ty}) -> (usize, usize) {{
                        match which {{\n{arms}\n_ => (0, 0) }}
                    }}
                    let launch = |out: &mut _, which, [a, b, c]: &[_; 3]| rows::map_into(out, which, a, b, c);
                    let described = &[{descriptions}];
                    check::<{ty}>(described, {wide}, rows, launch);
                    {on_tensors}
                }}"
            );
        }
    }
    text
}

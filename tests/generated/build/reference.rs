//! `docs/reference.md`, from the table and the errors that the tests measured.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::{fs, io};

use crate::ops::{Accuracy, Derivative, Instance, Slot};
use crate::table::{instances, operator};
use crate::{Prim, library};

/// The files in `measured`, and the column that each has.
const BACK_ENDS: [(&str, &str); 4] =
    [("cpu", "CPU"), ("cuda", "CUDA"), ("wgpu", "wgpu, H200"), ("wgpu-software", "wgpu, software")];

const OTHERS: &str = "\
| ranges | `contains`, `start`, `end` |
| `f16`, `bf16` | `from_f32`, `to_f32`, `to_f64`, `from_bits`, `to_bits`, `is_finite`, `is_infinite`, \
`is_nan`, `is_sign_negative`, `is_sign_positive`, comparisons, and bytes as for floats |
| any value | `clone`, `default`, `into_iter`, and `try_into` between integers or from a slice to an array |

The free functions are `mem::{replace, swap, take}`, `cmp::{max, min}`, `array::from_fn` and
`iter::{once, repeat, successors, zip}`.
";

pub fn page() -> io::Result<String> {
    let mut measured = Vec::new();
    for (file, _) in BACK_ENDS {
        let text = fs::read_to_string(format!("measured/{file}.tsv"))?;
        let rows = text.lines().filter_map(|line| line.split_once('\t'));
        measured.push(
            rows.map(|(name, ulps)| (name.to_owned(), ulps.to_owned())).collect::<HashMap<_, _>>(),
        );
    }

    let mut page = include_str!("reference_preface.md").to_owned();
    page += &format!(
        "\n## Floats\n\n| | promise | {} |\n",
        BACK_ENDS.map(|(_, title)| title).join(" | ")
    );
    page += &format!("{}|\n", "| --- ".repeat(2 + BACK_ENDS.len()));
    for row in instances(Prim::F32).into_iter().filter(|row| row.to.is_none()) {
        let promise = match row.op.accuracy {
            Accuracy::Exact => "exact".into(),
            Accuracy::Rounded => "rounded".into(),
            Accuracy::Within(ulps) => format!("`{ulps}`"),
        };
        let errors = measured.iter().map(|errors| {
            let both =
                ["f32", "f64"].map(|ty| errors.get(&format!("{}_{ty}", row.op.name)).cloned());
            both.into_iter().flatten().collect::<Vec<_>>().join(" / ")
        });
        page += &format!(
            "| {} | {promise} | {} |\n",
            signature(row),
            errors.collect::<Vec<_>>().join(" | ")
        );
    }

    page += "\n## Derivatives\n\nThese are the slopes by each float operand: `a`, `b` and `c`. The result is \
             `r`.\n\n| | slopes |\n| --- | --- |\n";
    for row in instances(Prim::F32).into_iter().filter(|row| row.to.is_none()) {
        let slopes = match row.op.derivative {
            Derivative::NotApplicable => continue,
            Derivative::NonDifferentiable => "none; a compile error".into(),
            Derivative::Zero => "`0.0`".into(),
            Derivative::Linear => "its constant factor".into(),
            Derivative::Slopes(slopes) => format!("`{}`", slopes.join("`, `")),
        };
        page += &format!(
            "| {} | {} |\n",
            signature(row),
            slopes.replace('|', "\\|").replace("$T", "T")
        );
    }

    page += "\n## Integers and `bool`\n\nAll are exact on every back end.\n\n| | `T` |\n| --- | --- |\n";
    let mut types = BTreeMap::<_, Vec<_>>::new();
    for on in Prim::ALL.into_iter().filter(|on| !on.widened().is_float()) {
        for row in instances(on).into_iter().filter(|row| row.to.is_none()) {
            types.entry((row.op.name, signature(row))).or_default().push(on.name());
        }
    }
    page.extend(types.into_iter().map(|((_, row), on)| format!("| {row} | {} |\n", on.join(", "))));

    page += "\n## Other methods\n\n| of | |\n| --- | --- |\n";
    for (receiver, lists) in library::METHODS {
        let names = BTreeSet::from_iter(lists.concat().into_iter().map(|name| format!("`{name}`")));
        page += &format!("| {receiver} | {} |\n", Vec::from_iter(names).join(", "));
    }
    Ok(page + OTHERS)
}

fn signature(row: Instance) -> String {
    let names = |slots: &[Slot]| {
        let names = slots.iter().map(|slot| match slot {
            Slot::Unsigned => "U",
            Slot::Signed => "S",
            Slot::Is(ty) => ty.name(),
            Slot::T | Slot::To => "T",
        });
        names.collect::<Vec<_>>().join(", ")
    };
    let (operands, results) = (row.op.types.operands, row.op.types.results);
    match operator(row.op.name).map(|sign| sign.replace('|', "\\|")) {
        Some(sign) if operands.len() == 1 => format!("`{sign}a`"),
        Some(sign) => format!("`a {sign} b`"),
        None if results.len() == 1 => {
            format!("`{}({}) -> {}`", row.op.name, names(operands), names(results))
        }
        None => format!("`{}({}) -> ({})`", row.op.name, names(operands), names(results)),
    }
}

//! Joins kernels and all that they call into one text.

use std::collections::{HashMap, HashSet};

use super::{Def, Source};

/// The kernels as WGSL functions. Of a generic kernel's instances, WGSL can hold only the first.
pub fn wgsl(instances: &[&'static Def]) -> String {
    link(&instances[..1], |def| &def.wgsl).text
}

pub fn cuda(instances: &[&'static Def]) -> String {
    link(instances, |def| &def.cuda).text
}

pub(crate) struct Linked {
    pub text: String,
    /// The name that each of the kernels has in `text`.
    pub names: Vec<String>,
}

pub(crate) fn link(kernels: &[&'static Def], language: fn(&Def) -> &Source) -> Linked {
    let (text, support, visited, bodies, name_counts) = Default::default();
    let mut linker = Linker { language, text, support, visited, bodies, name_counts };
    let names = kernels.iter().map(|def| linker.define(def)).collect();
    Linked { text: linker.text, names }
}

struct Linker {
    language: fn(&Def) -> &Source,
    text: String,
    support: HashSet<String>,
    visited: HashMap<*const Def, String>,
    /// rustc may keep several copies of one const, so functions are also told apart by text.
    bodies: HashMap<(&'static str, String), String>,
    name_counts: HashMap<&'static str, usize>,
}

impl Linker {
    /// Defines a kernel if that is still to do, and returns its name.
    fn define(&mut self, def: &Def) -> String {
        if let Some(name) = self.visited.get(&std::ptr::from_ref(def)) {
            return name.clone();
        }
        // A caller takes its number before its callees do, so the first kernel keeps a plain name.
        let number =
            *self.name_counts.entry(def.symbol).and_modify(|count| *count += 1).or_insert(1);
        let key = (def.symbol, self.body(def));
        let name = self.bodies.get(&key).cloned().unwrap_or_else(|| {
            // A symbol never starts with a digit, so this cannot be another function's name.
            let number = if number == 1 { String::new() } else { format!("{number}_") };
            let name = format!("fn_{number}{}", def.symbol);
            self.text.extend([&key.1.replace("$self$", &name), "\n"]);
            self.bodies.insert(key, name.clone());
            name
        });
        self.visited.insert(def, name.clone());
        name
    }

    /// The function with every hole filled but its own name, after defining all that it needs.
    fn body(&mut self, def: &Def) -> String {
        let callees: Vec<_> = def.callees.iter().map(|callee| self.define(callee)).collect();
        let (source, constants) = ((self.language)(def), def.constant_words());
        for item in source.support.iter().map(|item| fill(item, &[], &constants)) {
            if !self.support.contains(&item) {
                self.text.extend([&item, "\n"]);
                self.support.insert(item);
            }
        }
        fill(source.text, &callees, &constants)
    }
}

/// Fills each hole in `text` that stands for a callee, a constant or a length.
pub(super) fn fill(text: &str, callees: &[String], constants: &[Vec<u32>]) -> String {
    let pieces = text.split('$').enumerate().map(|(position, piece)| match position % 2 {
        0 => piece.to_owned(),
        _ => filling(piece, callees, constants).unwrap_or_else(|| format!("${piece}$")),
    });
    pieces.collect()
}

fn filling(hole: &str, callees: &[String], constants: &[Vec<u32>]) -> Option<String> {
    let index = |digits: &str| digits.parse::<usize>().ok();
    if let Some(callee) = hole.strip_prefix("call") {
        return callees.get(index(callee)?).cloned();
    } else if let Some(constant) = hole.strip_prefix("len") {
        return constants.get(index(constant)?)?.first().map(u32::to_string);
    }
    let place = hole.strip_prefix("const")?;
    let words = match place.split_once('.') {
        Some((constant, word)) => constants.get(index(constant)?)?.get(index(word)?..)?.get(..1)?,
        None => constants.get(index(place)?)?,
    };
    Some(words.iter().map(|word| format!("{word:#010x}u")).collect::<Vec<_>>().join(", "))
}

//! Joins a kernel and all that it calls into one text.

use std::collections::{HashMap, HashSet};

use super::{Def, Source};

pub(crate) struct Linked {
    pub text: String,
    /// What the kernel itself is called there.
    pub name: String,
}

pub(crate) fn link(def: &Def, language: fn(&Def) -> &Source) -> Linked {
    let mut linker = Linker {
        language,
        text: String::new(),
        support: HashSet::new(),
        visited: HashMap::new(),
        bodies: HashMap::new(),
        namesakes: HashMap::from([(def.symbol, 1)]),
    };
    let name = format!("fn_{}", def.symbol);
    let body = linker.body(def);
    linker.define(&body, &name);
    Linked { text: linker.text, name }
}

struct Linker {
    language: fn(&Def) -> &Source,
    text: String,
    support: HashSet<&'static str>,
    visited: HashMap<*const Def, String>,
    /// rustc may keep several copies of one const, so functions are also told apart by text.
    bodies: HashMap<(&'static str, String), String>,
    namesakes: HashMap<&'static str, usize>,
}

impl Linker {
    /// Defines a callee if that is still to do, and returns its name.
    fn callee(&mut self, def: &Def) -> String {
        if let Some(name) = self.visited.get(&std::ptr::from_ref(def)) {
            return name.clone();
        }
        let key = (def.symbol, self.body(def));
        let name = self.bodies.get(&key).cloned().unwrap_or_else(|| {
            let count =
                self.namesakes.entry(def.symbol).and_modify(|count| *count += 1).or_insert(1);
            // A symbol never starts with a digit, so this cannot be another function's name.
            let number = if *count == 1 { String::new() } else { format!("{count}_") };
            let name = format!("fn_{number}{}", def.symbol);
            self.define(&key.1, &name);
            self.bodies.insert(key, name.clone());
            name
        });
        self.visited.insert(def, name.clone());
        name
    }

    /// The function with every hole filled but its own name, after defining all that it needs.
    fn body(&mut self, def: &Def) -> String {
        let callees: Vec<_> = def.callees.iter().map(|callee| self.callee(callee)).collect();
        let source = (self.language)(def);
        for item in source.support.iter().filter(|item| self.support.insert(item)) {
            self.text.extend([item, "\n"]);
        }
        let mut words = Vec::new();
        (def.constants)(&mut words);
        let filled = source.text.split('$').enumerate().map(|(position, piece)| {
            let index = |kind| piece.strip_prefix(kind)?.parse::<usize>().ok();
            match (index("call"), index("word")) {
                _ if position % 2 == 0 => piece.to_owned(),
                (Some(callee), _) => callees[callee].clone(),
                (_, Some(word)) => format!("{:#010x}u", words[word]),
                _ => format!("${piece}$"),
            }
        });
        filled.collect()
    }

    fn define(&mut self, body: &str, name: &str) {
        self.text.extend([&body.replace("$self$", name), "\n"]);
    }
}

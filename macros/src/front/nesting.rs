//! Refuses syntax that could overflow the stack. This runs before parsing, and does not recurse.
//!
//! It estimates the depth of the tree that syn would build. A bracket counts four, and each
//! operator or keyword before it in the same expression counts one.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

use crate::diagnostic::{Result, refuse_at};

/// Bounds the recursion of syn's parser.
const MAX_PARSE_DEPTH: usize = 300;
/// Bounds the recursion of tree walks, where `(a + b) + c` puts `a` under the later `+` too.
const MAX_TREE_DEPTH: usize = 600;
/// The colons of a path that add no depth. Longer paths count, since syn recurses on a `use`.
const FREE_PATH_COLONS: usize = 16;
/// A level of a type takes about three times the stack of an expression's.
const TYPE_EXTRA_DEPTH: usize = 2;
/// The open `<`s that add no extra depth, since a few may well be comparisons.
const FREE_GENERICS: usize = 8;

const NESTING_WORDS: [&str; 9] =
    ["as", "become", "box", "break", "if", "match", "return", "while", "yield"];
const OTHER_WORDS_BEFORE_CLOSURES: [&str; 6] = ["async", "const", "in", "move", "mut", "static"];

pub const TOO_DEEP: &str = "this nests too deeply for a kernel; move part of it to a `let`, or to \
    another `#[kernel]` function";

/// The contents of a bracket, and the depth at which they start.
struct NestingLevel {
    tokens: TokenStream,
    base: usize,
    /// The depth added by operators that follow this bracket and those around it.
    trailing: usize,
}

pub fn check(tokens: &TokenStream) -> Result<()> {
    let mut pending = vec![NestingLevel { tokens: tokens.clone(), base: 0, trailing: 0 }];
    while let Some(NestingLevel { tokens, base, trailing }) = pending.pop() {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let depths = depths(&tokens, base);
        for (token, &depth) in tokens.iter().zip(&depths) {
            if depth > MAX_PARSE_DEPTH || depth + trailing > MAX_TREE_DEPTH {
                return refuse_at(token.span(), TOO_DEEP);
            }
        }
        // An expression ends where the depth falls.
        let mut rest = &tokens[..];
        for depths in depths.chunk_by(|depth, next| depth <= next) {
            for (token, &depth) in rest.iter().zip(depths) {
                if let TokenTree::Group(group) = token {
                    let base = depth + 4 - usize::from(group.delimiter() == Delimiter::Bracket);
                    let trailing = trailing + depths[depths.len() - 1] - depth;
                    pending.push(NestingLevel { tokens: group.stream(), base, trailing });
                }
            }
            rest = &rest[depths.len()..];
        }
    }
    Ok(())
}

/// The depth at each token.
fn depths(tokens: &[TokenTree], base: usize) -> Vec<usize> {
    let angles = angle_brackets(tokens);
    // A comma between generic arguments or a closure's parameters does not end what is around them.
    let (mut in_generics, mut in_closure) = (Vec::new(), None);
    let (mut depth, mut colons) = (base, 0);
    let depth_at = |at: usize| {
        let (before, token) = (&tokens[..at], &tokens[at]);
        if starts_statement(before, token) {
            (depth, in_closure) = (base, None);
        }
        colons = match token {
            TokenTree::Ident(_) => colons,
            _ if is_punct(token, ':') => colons + 1,
            _ => 0,
        };
        depth += usize::from(nests(before, token) || colons > FREE_PATH_COLONS);
        if deepens_type(before, token, depth - base) {
            depth += TYPE_EXTRA_DEPTH;
        }
        if angles[at] && is_punct(token, '<') {
            depth += if in_generics.len() < FREE_GENERICS { 0 } else { 2 * TYPE_EXTRA_DEPTH };
            in_generics.push(depth);
        } else if angles[at] {
            in_generics.pop();
        } else if is_punct(token, '|') && (in_closure.is_some() || opens_closure(before)) {
            in_closure = Some(depth);
        } else if is_punct(token, ',') {
            depth = in_generics.last().copied().max(in_closure).unwrap_or(base);
        }
        depth
    };
    (0..tokens.len()).map(depth_at).collect()
}

/// Which tokens are a `<` and `>` that pair up. rustc has parsed the item, so all generics do.
fn angle_brackets(tokens: &[TokenTree]) -> Vec<bool> {
    let (mut paired, mut open) = (vec![false; tokens.len()], Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        if starts_statement(&tokens[..at], token) {
            open.clear();
        } else if is_punct(token, '<') {
            open.push(at);
        } else if is_punct(token, '>')
            && !ends_in_joint(&tokens[..at], '-')
            && let Some(opening) = open.pop()
        {
            (paired[opening], paired[at]) = (true, true);
        }
    }
    paired
}

/// Whether a statement or an arm's body starts here.
fn starts_statement(before: &[TokenTree], token: &TokenTree) -> bool {
    let after_block = before.last().is_some_and(|last| is_group(last, Delimiter::Brace));
    match token {
        TokenTree::Ident(_) => after_block && !is_word(token, &["as", "else", "in"]),
        TokenTree::Literal(_) => after_block,
        _ if is_punct(token, '#') => after_block,
        _ if is_punct(token, '>') => ends_in_joint(before, '='),
        _ => is_punct(token, ';'),
    }
}

fn nests(before: &[TokenTree], token: &TokenTree) -> bool {
    let last = before.last();
    match token {
        TokenTree::Punct(punct) if punct.as_char() == '!' => {
            !last.is_some_and(|it| is_punct(it, '#'))
        }
        TokenTree::Punct(punct) => !matches!(punct.as_char(), ',' | ';' | ':' | '#'),
        TokenTree::Ident(word) if word == "for" => last.is_some_and(|it| is_word(it, &["in"])),
        TokenTree::Ident(_) => is_word(token, &NESTING_WORDS),
        _ if is_group(token, Delimiter::Bracket) => !opens_attribute(before),
        // A chained call, as in `f()()`.
        _ if is_group(token, Delimiter::Parenthesis) => {
            last.is_some_and(|it| is_group(it, Delimiter::Parenthesis))
        }
        _ => false,
    }
}

/// Whether this is a `->` after another operator, or is well into a run such as `&&mut *const`.
fn deepens_type(before: &[TokenTree], token: &TokenTree, operators: usize) -> bool {
    let points = |it: &TokenTree| is_punct(it, '&') || is_punct(it, '*');
    let in_run = |it: &TokenTree| points(it) || is_word(it, &["const", "mut"]);
    let is_arrow = is_punct(token, '>') && ends_in_joint(before, '-');
    (is_arrow && operators > 2)
        || (points(token) && before.last_chunk::<3>().is_some_and(|run| run.iter().all(in_run)))
}

fn opens_attribute(before: &[TokenTree]) -> bool {
    match before {
        [.., hash, bang] if is_punct(bang, '!') => is_punct(hash, '#'),
        _ => before.last().is_some_and(|last| is_punct(last, '#')),
    }
}

/// Whether a `|` after these tokens has no left operand.
fn opens_closure(before: &[TokenTree]) -> bool {
    match before {
        [] => true,
        [.., TokenTree::Punct(_)] => !ends_in_joint(before, '|'),
        [earlier @ .., TokenTree::Group(_)] => opens_attribute(earlier),
        [.., quote, _] if is_punct(quote, '\'') => true,
        [.., last] => is_word(last, &NESTING_WORDS) || is_word(last, &OTHER_WORDS_BEFORE_CLOSURES),
    }
}

fn ends_in_joint(tokens: &[TokenTree], punct: char) -> bool {
    matches!(tokens, [.., TokenTree::Punct(it)] if it.as_char() == punct && it.spacing() == Spacing::Joint)
}

fn is_punct(token: &TokenTree, punct: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == punct)
}

fn is_word(token: &TokenTree, words: &[&str]) -> bool {
    matches!(token, TokenTree::Ident(it) if words.contains(&it.to_string().as_str()))
}

fn is_group(token: &TokenTree, delimiter: Delimiter) -> bool {
    matches!(token, TokenTree::Group(it) if it.delimiter() == delimiter)
}

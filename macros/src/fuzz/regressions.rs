//! Inputs that once broke the compiler, and their neighbours that must still compile.

use super::expansion::Outcome;
use super::mutate::nest;
use super::watchdog::watch;
use crate::diagnostic::CANNOT_INFER;
use crate::front::nesting::TOO_DEEP;

fn kernel(body: &str) -> String {
    format!("#[kernel] fn f(x: u32) {{ {body} }}")
}

#[track_caller]
fn assert_refused(outcome: Outcome, message: &str) {
    assert!(matches!(&outcome, Outcome::Refused(error) if error.contains(message)), "{outcome:?}");
}

#[test]
fn every_kind_of_deep_syntax_is_refused() {
    watch(|expand| {
        for (before, after) in [
            ("-#[a] ", ""),
            ("become ", ""),
            ("yield ", ""),
            ("|a, b| ", ""),
            ("|a, b|", ""),
            ("move |a, b| ", ""),
            ("for i in ", " {}"),
            ("for S {} in ", " {}"),
            ("A::<u32, ", ", u32>"),
            ("A::<u32, fn() -> ", ", u32>"),
            ("", "()"),
        ] {
            assert_refused(expand(&kernel(&nest(before, "x", after, 3000))), TOO_DEEP);
        }
        assert_refused(expand(&kernel(&format!("use {}x;", "a::".repeat(30_000)))), TOO_DEEP);
        for (before, after) in [("&", ""), ("*const ", ""), ("A<", ">"), ("fn() -> ", "")] {
            let ty = nest(before, "u32", after, 140);
            assert_refused(expand(&kernel(&format!("let _: {ty} = x;"))), TOO_DEEP);
        }
        let sums = nest("(", "x", &format!("{})", " + x".repeat(140)), 35);
        assert_refused(expand(&kernel(&sums)), TOO_DEEP);
    });
}

#[test]
fn long_and_deep_syntax_within_the_limits_compiles() {
    watch(|expand| {
        for body in [
            format!("let _ = [{}];", "x + x < x, ".repeat(256)),
            format!("let _ = [{}];", "x | x > 1 || x == x, ".repeat(100)),
            format!("const T: [u32; 1024] = [{}];", "A << B | C, ".repeat(1024)),
            format!("match (x, x) {{ {} _ => {{}} }}", "| (1, 2) => {} ".repeat(200)),
            format!("{} let _ = x;", "#[doc = \"\"] ".repeat(1000)),
            format!("let _ = {};", nest("(", "x", &format!("{})", " + x".repeat(280)), 2)),
            format!("let _ = {};", nest("(", "x", &format!("{})", ".min(x)".repeat(280)), 2)),
            format!("let a = [x]; {}", nest("for _ in a {", "", "}", 59)),
        ] {
            assert_eq!(expand(&kernel(&body)), Outcome::Compiled);
        }
    });
}

#[test]
fn types_that_outgrow_the_limits_are_refused() {
    watch(|expand| {
        for body in [
            "let a: [_; 99999999999]; let [first, ..] = a;".into(),
            "let z; let y = [z; 200]; z = x; let x = y;".repeat(20),
            format!("let x; {}", "let z; x = (z, z); let mut x = z;".repeat(60)),
        ] {
            assert_refused(expand(&kernel(&body)), "at most 1024 bytes");
        }
        let aliases = (0..100).map(|at| format!("#[kernel] type T{} = (T{at},);", at + 1));
        for program in [
            kernel(&"let x = (x,);".repeat(3000)),
            kernel(&format!("let x; {}", "let z; x = [z]; let mut x = z;".repeat(3000))),
            format!("#[kernel] type T0 = u32; {}", aliases.collect::<String>()),
        ] {
            assert_refused(expand(&program), "nest at most 80 deep");
        }
        assert_eq!(expand(&kernel("let mut a = [0.0; 256]; a[0] = 1_f64;")), Outcome::Compiled);
    });
}

#[test]
fn copies_of_arms_are_bounded() {
    watch(|expand| {
        let body = "let _ = [x; 256];".repeat(20);
        let arms = nest("match (x, x) { (x, 0) | (_, x) => {", &body, "}}", 12);
        assert_refused(expand(&kernel(&arms)), "too large");
    });
}

#[test]
fn naga_is_not_left_to_find_faults() {
    watch(|expand| {
        assert_refused(expand(&kernel("'a: { continue 'a; }")), CANNOT_INFER);
        assert_refused(expand(&kernel("return NOTHING;")), "holds a `()`");
        assert_refused(expand(&kernel("let a; let b = (a, x);")), "is never set");
        assert_eq!(expand(&kernel("let a; if x > 0 { a = (return, x); }")), Outcome::Compiled);
        // rustc refuses this one, and needs no help.
        assert_eq!(expand(&kernel("let _a = x << true;")), Outcome::Compiled);
        let reversed = format!("for _i in (0..x){} {{}}", ".rev()".repeat(60));
        assert_eq!(expand(&kernel(&reversed)), Outcome::Compiled);
        let blocks = nest("if x > 0 {", "let _b: T = DEEP;", "}", 59);
        let alias = format!("#[kernel] type T = {};", nest("[", "u32", "; 1]", 72));
        assert_refused(expand(&(alias + &kernel(&blocks))), TOO_DEEP);
    });
}

#[test]
fn names_that_rust_reserves_stay_out_of_the_expansion() {
    watch(|expand| {
        assert_refused(expand("#[kernel] struct S { _: u32 }"), "give it a name");
        assert_refused(expand(&kernel("const A: u32 = 1; let _ = x == crate;")), CANNOT_INFER);
    });
}

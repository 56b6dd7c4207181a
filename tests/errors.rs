//! What the checker says of typical mistakes, and of programs past its limits.
//!
//! The messages are snapshots in `tests/errors/`. `UPDATE_EXPECT=1 cargo test --test errors` rewrites them.

use std::fmt::Write;
use std::path::Path;

use expect_test::expect_file;
use tine::check::{Checked, Request, check, check_all};
use tine::source::{FileId, Sources};

fn outcome(mut sources: Sources, main: FileId, request: &Request) -> Result<Checked, String> {
    let checked = check(&mut sources, main, request);
    let checked =
        checked.map_err(|all| all.iter().map(|error| error.render(&sources, false) + "\n").collect::<String>())?;
    tine::ir::verify(&checked.module).unwrap();
    Ok(checked)
}

fn check_text(text: &str, request: &Request) -> Result<Checked, String> {
    let mut sources = Sources::default();
    let main = sources.add("main.tn", text);
    outcome(sources, main, request)
}

fn refusal(text: &str) -> String {
    check_text(text, &Request::default()).err().unwrap_or_else(|| panic!("this was accepted: {text:.200}"))
}

/// A program whose entry has these statements.
fn in_entry(body: &str) -> String {
    format!("pub fn main<n, m>(a: f32[n], grid: f32[n, m], x: f32, k: i32, v: f32x4) {{\n    {body}\n}}\n")
}

fn snapshot(name: &str, statements: &[&str], programs: &[&str]) {
    let texts = statements.iter().map(|body| in_entry(body)).chain(programs.iter().map(|&text| text.into()));
    let messages: Vec<String> = texts.map(|text| refusal(&text)).collect();
    expect_file![format!("errors/{name}.txt")].assert_eq(&messages.join("\n"));
}

#[test]
fn habits_from_rust() {
    let statements = [
        "let y = x.abs();",
        "let y = x.max(0.0).sqrt();",
        "for i in 0..a.len() {}",
        "let s = a.iter().sum::<f32>();",
        "for y in a {}",
        "for (i, y) in a.iter().enumerate() {}",
        "for i in 0..n.rev() {}",
        "let y = a[k as usize];",
        "let b = vec![0.0; n];",
        "let b: [f32; 3] = [1.0, 2.0, 3.0];",
        "let b = sum(&a);",
        "let b = a[1..n];",
        "assert!(k > 0);",
        "println!(\"{}\", x);",
        "let y = f32::sqrt(x);",
        "let y = match k { 0 => 1, _ => 2 };",
        "let f = |y| y + 1;",
        "let y = loop { break 3; };",
        "let y: f32; y = 1.0;",
    ];
    let programs = [
        "pub fn main(a: &[f32]) {}",
        "pub fn main(a: Vec<f32>) {}",
        "pub fn main<const N: usize>() {}",
        "fn main() {}",
        "use std::f32::consts::PI;",
        "struct P { x: f32 }\nimpl P {}",
    ];
    snapshot("rust", &statements, &programs);
}

#[test]
fn habits_from_numpy() {
    let statements = [
        "let y = 2 * x;",
        "let b = a * 2.0;",
        "let b = sqrt(a);",
        "let y = x ** 2;",
        "let y = np.sqrt(x);",
        "let b = np.zeros((n, m));",
        "let y = a[-1];",
        "let b = grid[:, 0];",
        "let rows = grid.shape[0];",
        "let b = grid.T;",
        "let count = len(a);",
        "for i in range(n) {}",
        "for i in 0..n:\n        a[i];",
        "let b = [a[i] * 2.0 for i in 0..n];",
        "let b = sum(grid, 1);",
        "let y = 1.0 if k > 0 else 0.0;",
        "if k > 0 and k < n {}",
        "if 0 < k < n {}",
        "let done = True;",
        "total = 0.0;",
        "# a comment",
        "let y = x as float32;",
    ];
    snapshot("numpy", &statements, &["def main(a):\n    return a", "import numpy as np"]);
}

#[test]
fn habits_from_c() {
    let statements = [
        "float y = 1.0;",
        "for (int i = 0; i < n; i++) { let y = a[i]; }",
        "let mut i = 0; i++;",
        "let y = k > 0 ? 1 : 2;",
        "if k { return; }",
        "if (k > 0) return;",
        "let mut i = 0; if i = 1 {}",
        "let y = (float)k;",
        "let y = f32(k);",
        "let y = fabs(x) + sqrtf(x);",
        "let y = 1.0f;",
        "let y = ~k;",
        "let y = x ^ 2;",
        "let y = sum(a) / n;",
        "let y = a[x];",
        "let y = a[k][0];",
        "let y = v.x;",
        "let mut sum = 0; for i in 0..n { sum += a[i]; }",
    ];
    snapshot(
        "c",
        &statements,
        &["pub fn main(f32 x) {}", "pub fn main<n>(a: f32[n][n]) {}", "void main() {}", "pub fn main() f32 { 1.0 }"],
    );
}

#[test]
fn names_and_types() {
    let statements = [
        "let y = gird[0, 0] + sqtr(x);",
        "let y = 1\n    let z = 2\n    let w = (3;",
        "let y = 0; y = 1;",
        "for i in 0..n { i += 1; }",
        "let y: u8 = 256; let z: u32 = -1; let w = 1e39;",
        "let y = 1; let z = -y; let w: u8 = y;",
        "let y = k as bool;",
        "let y = v as i32;",
        "let y = f32x4(1.0, 2.0); let z: f32x5 = v;",
        "if v > 0.0 {}",
        "let y = if k > 0 { 1.0 } else { k };",
        "let y = if k > 0 { 1.0 };",
        "if k > 0 { 1 } else { 2 } - 1;",
        "let (y, z) = (1, 2, 3);",
        "let y = max(1, 2, 3) + clamp(k, 0) + saturate(k);",
        "let y = bitcast::<u8>(x);",
        "let y = i32::PI;",
        "break;",
        "let b = [for i in 0..n => { if i > k { return; } 1 }];",
        "assert(k > 0);",
        "let y = \"unclosed;",
        "/* unclosed",
        "let y = x − 1.0;",
    ];
    let programs = [
        "pub fn main(x: f32) -> f32 { x + 1.0; }",
        "pub fn main(x: f32) { x + 1.0 }",
        "pub fn main(x: f32) {\n    if x > 0.0 {\n}\nfn other() {}",
        "struct P { re: f32, im: f32 }\npub fn main() { let p = P { re: 1.0 }; }\nfn f(p: P) -> f32 { p.img }",
        "struct P { x: f32 }\npub fn main(p: P) {}",
        "struct P { next: P }\nconst A: i32 = B;\nconst B: i32 = A;\npub fn main() {}",
        "fn f() {}\nfn f() {}",
        "fn even(k: i32) -> bool { odd(k - 1) }\nfn odd(k: i32) -> bool { even(k - 1) }\npub fn main() {}",
        "const A: i32 = [1, 2][2];\npub fn main(x: f32 = 1) { const y = x; }",
        "fn half<T>(x: T) -> T { x >> 1 }\npub fn main() { half(1); half(1.0); }",
        "pub fn first() {}\npub fn second() {}",
    ];
    snapshot("types", &statements, &programs);
}

#[test]
fn shapes() {
    let statements = [
        "let y = grid[0, 0, 0];",
        "let y: f32 = grid[0];",
        "let b: f32[m, n] = grid;",
        "let b = [[1, 2], [3]];",
        "let b = [for i in 1..n => a[i]];",
        "let half = n / 2; let mut b: f32[half];",
        "let mut b: f32[2 - 3]; let mut c: f32[n / 0]; let mut d: f32[n & 1];",
        "const scale = n as f32;",
        "let b = [(a, 1); 3]; let c = [grid; 1, 1, 1, 1, 1];",
    ];
    let programs = [
        "pub fn main(a: f32[n]) {}",
        "pub fn main<N>(a: f32[N]) {}",
        "pub fn main<T>(a: T) {}",
        "pub fn main<n>(a: f32[n]) -> f32[n] { [for i in 0..n - 1 => a[i + 1] - a[i]] }",
        "fn zeros<n>() -> f32[n] { [0.0; n] }\npub fn main() { let a = zeros(); let b = zeros::<1, 2>(); }",
        "fn first<n>(a: f32[n]) -> f32 { a[0] }\npub fn main<n>(a: f32[n, n]) { first(a); first(); }",
        "fn pairs<h>(a: f32[2 * h]) {}\npub fn main<n>(a: f32[n]) { pairs(a); }",
        "fn taps<const k>(w: f32[k]) {}\npub fn main<n>(w: f32[n]) { taps(w); }",
        "pub fn main<k>(w: f32[k, k] = [[1.0, 2.0]]) {}",
    ];
    snapshot("shapes", &statements, &programs);
}

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(String::new(), |mut text, place| {
        writeln!(text, "{}", line(place)).unwrap();
        text
    })
}

#[test]
fn programs_past_a_limit_are_refused_briefly() {
    let deep =
        |open: &str, close: &str| in_entry(&format!("let y = {}k{};", open.repeat(100_000), close.repeat(100_000)));
    let sizes = "fn f<a, b, c, d, e>(x: f32[".to_owned() + &["(a + b + c + d + e)"; 40].join(" * ") + "]) {}";
    let doubling = repeated(40, |i| format!("let t{} = (t{i}, t{i});", i + 1));
    let instances =
        repeated(40, |i| format!("fn f{i}<const k>() {{ f{0}::<2 * k % 99991>(); f{0}::<2 * k + 1>(); }}", i + 1));
    let calls = repeated(5000, |i| format!("fn f{i}() {{ f{}(); }}", i + 1));
    let constants = repeated(5000, |i| format!("const C{i}: i32 = {}C{}{};", "-(".repeat(100), i + 1, ")".repeat(100)));
    let cases = [
        (deep("(", ")"), "nested more than 256 deep"),
        (deep("[", "]"), "nested more than 256 deep"),
        (deep("{", "}"), "nested more than 256 deep"),
        (deep("-", ""), "nested more than 256 deep"),
        (deep("", " as i32"), "nested more than 256 deep"),
        (deep("", ".0"), "nested more than 256 deep"),
        (deep("return ", ""), "nested more than 256 deep"),
        (deep("if true { 1 } else ", ""), "nested more than 256 deep"),
        (in_entry(&format!("for {} i in 0..2 {{}}", "i in 0..2, ".repeat(1000))), "nested more than 256 deep"),
        (in_entry(&format!("let t0 = (); {doubling}")), "more than 1024 parts"),
        (in_entry(&"let b = [0; n + 1]; if k > 0 { return; }\n".repeat(300)), "more than 256 early exits"),
        (in_entry(&"let y = unknown;\n".repeat(100_000)), "cannot find `unknown`"),
        (in_entry(&format!("let y = {};", "z".repeat(100_000))), "cannot find `zzz"),
        (sizes, "more than 256 terms and factors"),
        (instances + "fn f40<const k>() {} pub fn main() { f0::<0>(); }", "more than 4096 instances"),
        (calls + "fn f5000() {} pub fn main() {}", "depend on each other"),
        (constants + "const C5000: i32 = 1; pub fn main() {}", "too deep"),
        ("fn f() -> i32 { loop {} } const C: i32 = f(); pub fn main() {}".into(), "takes too long"),
        ("const C: u8[1 << 30] = [1; 1 << 30]; pub fn main() {}".into(), "cannot evaluate `C`"),
    ];
    for (text, words) in cases {
        let message = refusal(&text);
        assert!(message.contains(words) && message.contains("main.tn:"), "wanted {words:?} in {message:.2000}");
        assert!(message.len() < 20_000, "{words:?} took {} bytes", message.len());
    }
}

#[test]
fn long_programs_stay_flat() {
    let exits = repeated(3000, |i| format!("let y{i} = k + {i}; let mut z{i} = [y{i}; n]; if y{i} == m {{ return; }}"));
    let bodies = [
        format!("let y = {};", ["a[k]"; 5000].join(" + ")),
        format!("let y = {};", ["k > n"; 5000].join(" && ")),
        format!("{exits} let last = y20 + z20[0] + y2999;"),
        format!("for i in 0..n {{ {} }}", "if i == k { continue; } if i == m { break; }".repeat(2000)),
    ];
    for body in bodies {
        let module = check_text(&in_entry(&body), &Request::default()).unwrap().module;
        let printed = tine::ir::print_function(&module.functions[module.entry]);
        let indent = printed.lines().map(|line| line.len() - line.trim_start().len()).max().unwrap();
        assert!(indent < 50, "the IR is indented by {indent}");
    }
}

#[test]
fn the_entry_is_chosen_by_name_or_by_the_file() {
    let text = "fn helper() {} pub fn other() {} pub fn main() {}";
    let chosen = |entry: Option<&str>| {
        let request = Request { entry: entry.map(String::from), ..Request::default() };
        check_text(text, &request).map(|checked| checked.signature.name)
    };
    assert_eq!(chosen(None).unwrap(), "main");
    assert_eq!(chosen(Some("other")).unwrap(), "other");
    assert!(chosen(Some("helper")).unwrap_err().contains("only a `pub fn`"));

    let mut sources = Sources::default();
    let file = sources.add("several.tn", text);
    assert_eq!(check_all(&mut sources, file, &Request::default()).unwrap(), ["other", "main"]);
}

#[test]
fn a_const_size_is_symbolic_until_it_is_fixed() {
    let text = "pub fn main<n, const k>(w: f32[k] = [1.0, 2.0]) -> f32[k - 2] { [0.0; k - 2] }";
    let with = |name: &str, value| {
        check_text(text, &Request { fixed_sizes: vec![(name.into(), value)], ..Request::default() })
    };
    let open = check_text(text, &Request::default()).unwrap().signature;
    assert_eq!(open.to_string(), "fn main<n, const k>(w: f32[k]) -> f32[k - 2]");
    assert_eq!(open.params[0].default.as_ref().unwrap().to_vec(), Some(vec![1f32, 2.0]));

    let Checked { module, signature } = with("k", 5).unwrap();
    assert_eq!((open.sizes[1].fixed, signature.sizes[1].fixed), (None, Some(5)));
    assert!(module.to_string().contains("output[1, \"result\"] 3"), "{module}");
    assert!(with("k", 1).unwrap_err().contains("negative"));
    assert!(with("q", 1).unwrap_err().contains("no size `q`"));
}

fn check_folder(folder: &Path, files: &[(&str, &[u8])]) -> Result<Checked, String> {
    for (name, bytes) in files {
        std::fs::write(folder.join(name), bytes).unwrap();
    }
    let mut sources = Sources::default();
    let main = sources.read(folder.join("main.tn")).map_err(|error| error.message)?;
    outcome(sources, main, &Request { folder: Some(folder.into()), ..Request::default() })
}

#[test]
fn used_files_are_read_once_in_any_encoding() {
    let folder = tempfile::tempdir().unwrap();
    let check = |files: &[(&str, &[u8])]| check_folder(folder.path(), files);
    let wide: Vec<u8> =
        "\u{feff}use main; use b; fn größe() -> i32 { B }".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let main = "\u{feff}use a;\r\nuse b;\r\npub fn main() -> i32 { größe() }\r\n".as_bytes();
    assert!(check(&[("main.tn", main), ("a.tn", &wide)]).unwrap_err().contains("this needs `b.tn`"));
    assert_eq!(check(&[("b.tn", b"const B: i32 = 1;")]).unwrap().module.functions.count(), 2);
    assert!(check(&[("b.tn", b"\nconst B: i32 = 1.0;")]).unwrap_err().contains("b.tn:2:16"));
    assert!(check(&[("b.tn", b"fn main() {}")]).unwrap_err().contains("`main` is defined twice"));
    assert!(check(&[("main.tn", b"\x89PNG")]).unwrap_err().contains("not text"));
    assert!(check(&[("main.tn", &vec![b' '; 5 << 20])]).unwrap_err().contains("at most 4 MiB"));
}

#[test]
fn labels_go_on_the_outermost_instructions() {
    let text = "fn f() {} pub fn main<n>() { @res let mut a: i32[n]; @nest for y in 0..n, x in 0..n { @call f(); } }";
    let module = check_text(text, &Request::default()).unwrap().module;
    let main = &module.functions[module.entry];
    let seen: Vec<(String, &str)> = (main.walk(main.body).map(|inst| &main[inst].origin))
        .map(|origin| (origin.labels.join(" "), &text[origin.span.start as usize..origin.span.end as usize]))
        .collect();
    let wanted = [("res", "a"), ("res", "a"), ("nest", "y in 0..n"), ("", "x in 0..n"), ("call", "f()")];
    assert_eq!(seen, wanted.map(|(labels, text)| (labels.to_owned(), text)));
}

#[test]
fn a_damaged_program_is_refused_or_lowered_to_valid_ir() {
    let files = std::fs::read_dir("tests/programs/language").unwrap().map(|file| file.unwrap().path());
    let mut texts: Vec<String> = files.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    texts.sort();
    let mut random = quickcheck::Gen::from_size_and_seed(100, 7);
    let mut accepted = 0;
    for text in texts.iter().cycle().take(3000) {
        let code: String = text.split_inclusive('\n').filter(|line| !line.starts_with("//")).collect();
        let chars: Vec<char> = code.chars().collect();
        let is_word = |c: &char| c.is_alphanumeric() || *c == '_';
        let mut words: Vec<&[char]> = chars.chunk_by(|a, b| is_word(a) && is_word(b) || b.is_whitespace()).collect();
        let places: Vec<usize> = (0..words.len()).collect();
        let [to, from] = [(); 2].map(|()| *random.choose(&places).unwrap());
        words[to] = words[from];
        accepted += usize::from(check_text(&String::from_iter(words.concat()), &Request::default()).is_ok());
    }
    assert!((100..1000).contains(&accepted), "{accepted} were accepted");
}

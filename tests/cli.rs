//! The command as a user meets it, and the examples in the manual.

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use image::{DynamicImage, GrayImage, ImageEncoder, RgbImage};
use libtest_mimic::Trial;
use serde_json::Value;
use tine::values::npy;
use tine::{Array, Device};

use self::common::Outcome;

const SAXPY: &str = "pub fn saxpy<n>(x: f32[n], gain: f32 = 2.0) -> f32[n] {\n    [for i in 0..n => gain * x[i]]\n}";

fn main() -> std::process::ExitCode {
    let plain = trials![
        results_are_printed,
        mistakes_in_a_call_name_the_cause,
        any_line_ending_ends_a_comment,
        unknown_words_exit_with_2,
        a_failed_run_leaves_outputs_alone,
        outputs_are_refused_before_the_run,
        an_output_may_be_an_input,
        files_are_known_by_their_contents,
        pictures_take_the_parameters_layout,
        pictures_are_turned_upright,
        clipping_is_reported,
        no_driver_means_the_interpreter,
        explain_needs_no_device_given_a_target,
        only_like_dispatches_share_their_counts,
        the_page_ties_kernels_to_their_lines_and_arrays,
        the_page_shows_text_as_text,
        ir_text_reads_back,
        every_command_takes_a_schedule,
    ];
    let on_vulkan = trials![
        a_built_folder_runs,
        an_array_may_be_too_large_to_bind,
        bench_reports_times,
        a_tuned_schedule_gives_the_same_result,
        a_long_sequential_loop_is_reported,
        devices_are_chosen
    ];
    let mut trials = Vec::from(plain.map(|(name, test)| Trial::test(name, move || test(&Folder::new()))));
    trials.extend(on_vulkan.map(|(name, test)| common::vulkan_trial(name, move |_| test(&Folder::new()))));
    for page in common::files("docs", "md").into_iter().chain(["README.md".into()]) {
        trials.push(Trial::test(page.display().to_string(), move || examples_hold(&page)));
    }
    trials.push(Trial::test("each_sample_runs_as_its_comment_says", each_sample_runs_as_its_comment_says));
    trials.push(common::vulkan_trial("the_scene_is_as_rendered", the_scene_is_as_rendered));
    common::run_trials(trials)
}

/// A scratch folder in which the command runs.
struct Folder(tempfile::TempDir);

#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("saxpy.tn", SAXPY);
        folder
    }

    /// The picture is shrunk, so that the interpreter is quick.
    fn with_samples() -> Outcome<Folder> {
        let folder = Folder::new();
        fs::create_dir(folder.path("samples"))?;
        for sample in samples() {
            fs::copy(&sample, folder.0.path().join(&sample))?;
        }
        image::open("samples/scene.png")?.thumbnail(48, 48).save(folder.path("samples/scene.png"))?;
        Ok(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Writes `same.tn`, which gives back its argument `a`.
    fn identity(&self, ty: &str) {
        self.write("same.tn", format!("pub fn same<n, m>(a: {ty}) -> {ty} {{ a }}"));
    }

    fn save(&self, name: &str, array: &Array) {
        npy::write(array, fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    fn load(&self, name: &str) -> Array {
        npy::read(fs::File::open(self.path(name)).unwrap()).unwrap()
    }

    /// Spaces part the words, except within single quotes.
    fn run_with(&self, line: &str, variables: &[(&str, &str)]) -> Ran {
        let words = line.split('\'').enumerate().flat_map(|(place, part)| match place % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        let mut command = Command::new(env!("CARGO_BIN_EXE_tine"));
        let output = command.current_dir(&self.0).args(words).envs(variables.iter().copied()).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(![&out, &err].iter().any(|text| text.contains("Validation ")), "{out}{err}");
        Ran { status: output.status.code(), out, err }
    }

    #[track_caller]
    fn succeeds(&self, line: &str) -> Ran {
        let ran = self.run_with(line, &[]);
        assert_eq!(ran.status, Some(0), "{line}: {}", ran.err);
        ran
    }

    #[track_caller]
    fn refuses(&self, line: &str, words: &str) {
        let ran = self.run_with(line, &[]);
        assert!(ran.status == Some(1) && ran.err.contains(words) && ran.out.is_empty(), "{line}: {ran:?}");
    }
}

const NO_DRIVER: [(&str, &str); 2] = [("VK_ICD_FILENAMES", "none.json"), ("VK_DRIVER_FILES", "none.json")];

fn every_command_takes_a_schedule(folder: &Folder) -> Outcome {
    for name in ["softmax.tn", "softmax.sch"] {
        fs::copy(Path::new("samples").join(name), folder.path(name))?;
    }
    let explain = "explain softmax.tn n=4096 m=1000 --target nvidia --schedule softmax.sch";
    let ran = folder.succeeds(explain);
    assert!(ran.out.contains("4096 workgroups of 128") && ran.err.is_empty(), "{ran:?}");
    assert!(folder.succeeds(&format!("{explain} --feature row_each")).out.contains("16 workgroups of 256"));
    assert!(folder.succeeds("opt softmax.tn --schedule softmax.sch --dot").out.contains("fork[groups[128]]"));

    folder.write("wrong.sch", "unforkify(*); print(*); unroll(*);");
    for command in ["check", "opt", "build -o out", "schedule --target amd", "explain --target amd"] {
        let sizes = if command.starts_with("explain") { "n=9" } else { "" };
        let ran = folder.run_with(&format!("{command} saxpy.tn {sizes} --schedule wrong.sch"), &[]);
        let said = ["nothing to work on", "fn saxpy", "wrong.sch:1:25"].map(|words| ran.err.matches(words).count());
        assert!(ran.status == Some(1) && said == [1; 3], "{command}: {ran:?}");
    }
    folder.refuses("run saxpy.tn x=[1] --device cpu --schedule none.sch", "cannot read `none.sch`");
    Ok(())
}

fn results_are_printed(folder: &Folder) -> Outcome {
    folder.write("two.tn", "pub fn a() {} pub fn b<n>(v: u8x2) -> (u8x2[n], bool) { ([v; n], true) }");
    let ran = folder.succeeds("run two.tn --entry b n=2 --device cpu v=[3,4]");
    assert_eq!((ran.out.as_str(), ran.err.as_str()), ("[[3, 4],\n [3, 4]]\ntrue\n", ""));
    folder.succeeds("check two.tn");
    folder.refuses("run two.tn", "choose one with `--entry`");
    Ok(())
}

fn mistakes_in_a_call_name_the_cause(folder: &Folder) -> Outcome {
    folder.save("grid.npy", &Array::from_slice(&[0f32; 4], &[2, 2]).unwrap());
    folder.save("wide.npy", &Array::from_slice(&[(1i64 << 24) + 1], &[1]).unwrap());
    folder.write("table.csv", "1,2,3\n");
    folder.write("empty.npy", "");
    folder.write(
        "mul.tn",
        "pub fn mul<n, k>(a: f32[n, k], v: f32[k], tint: u8x3 = u8x3(0)) -> f32[n] { [for i in 0..n => a[i, 0] * v[0]] }",
    );
    let calls = [
        "",
        "x=[1] gian=3",
        "grid.npy",
        "x=[1] x=[2]",
        "x=",
        "x=1.5",
        "x=[1,2",
        "x=[1] gain=fast",
        "x=[1] gain=[1,2]",
        "x=[1] n=2",
        "x=[1] n=two",
        "x=[1] n=-1",
        "x=absent.npy",
        "x=grid.npy",
        "x=wide.npy",
        "x=table.csv",
        "x=empty.npy",
        "x=[1] -o a.npy -o b.npy",
        "x=[1] -o a.png",
        "x=[1] --entry axpy",
    ];
    let others = [
        "run mul.tn a=grid.npy v=[1,2,3]",
        "run mul.tn a=[[1,2],[3]] v=[1,2]",
        "run mul.tn a=[1,2] v=[1,2]",
        "run mul.tn a=grid.npy v=[1,2] tint=[1,2]",
        "run mul.tn a=grid.npy v=[1,2] tint=[1,2,300]",
        "bench saxpy.tn x=[1]",
    ];
    let lines = calls.map(|words| format!("run saxpy.tn {words}")).into_iter().chain(others.map(String::from));
    let transcript = lines.map(|line| {
        let ran = folder.run_with(&format!("{line} --device cpu"), &[]);
        assert!(ran.status == Some(1) && ran.out.is_empty(), "{line}: {ran:?}");
        // The system words its own errors.
        let said = ran.err.replace(&fs::read(folder.path("absent")).unwrap_err().to_string(), "no such file");
        format!("$ tine {}\n{said}\n", line.trim_end())
    });
    expect_test::expect_file!["errors/command.txt"].assert_eq(&transcript.collect::<String>());
    folder.refuses("run absent.tn", "cannot read `absent.tn`");
    folder.refuses("run .", "plan.json");
    Ok(())
}

fn any_line_ending_ends_a_comment(folder: &Folder) -> Outcome {
    for end in ["\n", "\r\n", "\r"] {
        folder.write("f.tn", ["pub fn f(a: i32) -> i32 {", "    6 // and", "    / a", "}"].join(end));
        assert_eq!(folder.succeeds("run f.tn a=2 --device cpu").out, "3\n");
        folder.refuses("run f.tn a=0 --device cpu", "f.tn:");
        folder.write("g.tn", ["pub fn g() -> i32 {", "    // Nothing.", "    nought", "}"].join(end));
        folder.refuses("check g.tn", "g.tn:3:5");
    }
    Ok(())
}

fn unknown_words_exit_with_2(folder: &Folder) -> Outcome {
    for line in ["", "walk saxpy.tn", "run saxpy.tn --fast", "explain saxpy.tn --target abacus"] {
        assert_eq!(folder.run_with(line, &[]).status, Some(2), "{line}");
    }
    Ok(())
}

fn a_failed_run_leaves_outputs_alone(folder: &Folder) -> Outcome {
    folder.write("ratio.tn", "pub fn ratio(a: i32) -> (i32, i32) {\n    (a, 6 / a)\n}");
    folder.write("old.npy", "old");
    folder.refuses("run ratio.tn a=0 -o old.npy -o new.npy", "ratio.tn:2:");
    assert_eq!(fs::read(folder.path("old.npy"))?, b"old");
    assert_eq!(fs::read_dir(&folder.0)?.count(), 3);
    folder.refuses("run ratio.tn a=2 -o new.npy -o ./new.npy", "an earlier result goes there too");
    Ok(())
}

fn outputs_are_refused_before_the_run(folder: &Folder) -> Outcome {
    fs::create_dir(folder.path("taken.npy"))?;
    for (ty, output, cause) in [
        ("u8[n, m]", "a.gif", "must end in one of .npy, .png"),
        ("u8[n, m]", "absent/a.npy", "its folder cannot be opened"),
        ("u8[n, m]", "taken.npy", "not an ordinary file"),
        ("u8[n]", "a.png", "a picture is `T[n, m]`"),
        ("i32[n, m]", "a.png", "a picture holds `u8`"),
        ("u16[n, m]", "a.jpg", "holds 8 bits a channel"),
        ("u8x4[n, m]", "a.JPEG", "cannot hold colour and transparency"),
        ("u8[n, 0]", "a.png", "it is 2 by 0"),
        ("u8[n, 10000 * m]", "a.webp", "from 1 to 16384"),
    ] {
        folder.write("f.tn", format!("pub fn f<n, m>() -> {ty} {{ assert(n < 0, \"ran\"); let mut a: {ty}; a }}"));
        folder.refuses(&format!("run f.tn n=2 m=2 -o {output}"), cause);
    }
    Ok(())
}

fn an_output_may_be_an_input(folder: &Folder) -> Outcome {
    folder.save("my größe=2.NPY", &Array::from_slice(&[1i64, 2], &[2]).unwrap());
    folder.succeeds("run saxpy.tn 'x=my größe=2.NPY' -o 'my größe=2.NPY' --device cpu");
    assert_eq!(folder.load("my größe=2.NPY").to_vec(), Some(vec![2f32, 4.0]));
    Ok(())
}

fn files_are_known_by_their_contents(folder: &Folder) -> Outcome {
    folder.identity("u8[n, m]");
    GrayImage::from_raw(2, 1, vec![7, 200]).unwrap().save_with_format(folder.path("a.jpg"), image::ImageFormat::Png)?;
    assert_eq!(folder.succeeds("run same.tn a=a.jpg --device cpu").out, "[[7, 200]]\n");
    folder.write("cut.png", &fs::read(folder.path("a.jpg"))?[..40]);
    folder.refuses("run same.tn a=cut.png", "cannot read `cut.png` as `a: u8[n, m]`: the image is damaged");
    folder.write("huge.pgm", "P5 60000 60000 255\n");
    folder.refuses("run same.tn a=huge.pgm", "too large");
    Ok(())
}

fn pictures_take_the_parameters_layout(folder: &Folder) -> Outcome {
    let picture = RgbImage::from_raw(2, 1, vec![255, 0, 51, 0, 102, 255]).unwrap();
    picture.save(folder.path("a.png"))?;
    for (ty, values) in [
        ("u8x3[n, m]", "[[[255,0,51],[0,102,255]]]"),
        ("u8[n, m, 4]", "[[[255,0,51,255],[0,102,255,255]]]"),
        ("u16[3, n, m]", "[[[65535,0]],[[0,26214]],[[13107,65535]]]"),
        ("f16x3[n, m]", "[[[1.0,0.0,0.19995117],[0.0,0.39990234,1.0]]]"),
    ] {
        folder.identity(ty);
        assert_eq!(folder.succeeds("run same.tn a=a.png --device cpu").out.replace([' ', '\n'], ""), values);
        assert_eq!(folder.succeeds("run same.tn a=a.png -o b.png --device cpu").err, "");
        assert_eq!(image::open(folder.path("b.png"))?.into_rgb8(), picture, "{ty}");
    }
    Ok(())
}

fn pictures_are_turned_upright(folder: &Folder) -> Outcome {
    let mut encoder = image::codecs::png::PngEncoder::new(fs::File::create(folder.path("a.png"))?);
    // One tag: the orientation is 6, a quarter turn clockwise.
    encoder.set_exif_metadata(b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".into())?;
    encoder.write_image(&[1, 2, 3, 4, 5, 6], 3, 2, image::ExtendedColorType::L8)?;
    folder.identity("u8[n, m]");
    assert_eq!(folder.succeeds("run same.tn a=a.png --device cpu").out, "[[4, 1],\n [5, 2],\n [6, 3]]\n");
    Ok(())
}

fn clipping_is_reported(folder: &Folder) -> Outcome {
    folder.identity("f32[n, m]");
    let ran = folder.succeeds("run same.tn a=[[-1,0.2,1.001,7,nan]] -o a.png --device cpu");
    assert!(ran.err.contains("3 of the 5 values in `a.png` lay outside 0 to 1"), "{ran:?}");
    assert_eq!(image::open(folder.path("a.png"))?.as_bytes(), [0, 51, 255, 255, 0]);
    Ok(())
}

fn no_driver_means_the_interpreter(folder: &Folder) -> Outcome {
    let ran = folder.run_with("run saxpy.tn x=[1,2]", &NO_DRIVER);
    // Some systems ignore the variables, for a user with raised rights.
    let has_none = folder.run_with("devices", &NO_DRIVER).out.starts_with("no Vulkan device");
    assert!(has_none || !common::is_device_required());
    assert_eq!((ran.out.as_str(), ran.err.contains("running on the built-in interpreter")), ("[2.0, 4.0]\n", has_none));
    assert_eq!(folder.run_with("run saxpy.tn x=[1] --device vulkan", &NO_DRIVER).status, Some(has_none.into()));
    Ok(())
}

fn explain_needs_no_device_given_a_target(folder: &Folder) -> Outcome {
    let ran = folder.run_with("explain saxpy.tn n=1000000 --target nvidia --json --counts", &NO_DRIVER);
    assert_eq!(ran.err, "");
    let report: Value = serde_json::from_str(&ran.out)?;
    assert_eq!((&report["dispatches"], &report["sequential"]), (&1.into(), &Value::Array(Vec::new())));
    assert!((8_000_000..8_001_000).contains(&report["device_bytes"].as_u64().unwrap()));
    assert!(report["kernels"][0]["invocations"].as_u64() > Some(10_000));
    assert_eq!(report["kernels"][0]["checks"], 0);
    let written = report["kernels"][0]["counts"]["global_bytes_written"].as_u64().unwrap();
    assert!((3_000_000..5_000_000).contains(&written), "{report}");
    fs::copy("samples/heat.tn", folder.path("heat.tn"))?;
    assert!(folder.succeeds("explain heat.tn n=8192 m=8192 steps=3 --target amd --counts").out.contains("segments"));
    assert!(folder.succeeds("explain saxpy.tn n=0 --target amd").out.contains("0 dispatches"));
    assert!(folder.succeeds("schedule saxpy.tn --target amd").out.contains("forkify"));
    folder.refuses("explain saxpy.tn --target amd", "missing size `n`");
    Ok(())
}

fn only_like_dispatches_share_their_counts(folder: &Folder) -> Outcome {
    let program = "pub fn churn<n>(x: u32[n], steps: i32, least: i32, growth: i32) -> u32[n] {
        let mut t = x;
        for step in 0..steps {
            let rounds = least + growth * step;
            t = [for i in 0..n => sum(for j in 0..rounds => t[(i ^ j) % n])];
        }
        t
    }";
    folder.write("churn.tn", program);
    let loads_of_an_element = |words: &str| -> Outcome<u64> {
        let line = format!("explain churn.tn n=1048576 {words} --target nvidia --counts --json");
        let report: Value = serde_json::from_str(&folder.succeeds(&line).out)?;
        let read = |kernel: &Value| kernel["counts"]["global_bytes_read"].as_u64();
        Ok(report["kernels"].as_array().unwrap().iter().filter_map(read).sum::<u64>() / (4 << 20))
    };
    assert_eq!(loads_of_an_element("steps=9 least=1 growth=1")?, 45);
    // A sample of each of these dispatches would be past the limit on the work.
    assert_eq!(loads_of_an_element("steps=20000 least=100 growth=0")?, 2_000_000);
    Ok(())
}

fn the_page_ties_kernels_to_their_lines_and_arrays(folder: &Folder) -> Outcome {
    let program = "pub fn turn<n>(x: f32[n], steps: i32) -> f32[n] {
        let squares = [for i in 0..n => x[i] * x[i]];
        let mut roots = [for i in 0..n => sqrt(squares[i] + 1.0)];
        for _ in 0..steps {
            roots = [for i in 0..n =>
                roots[i] - roots[n - 1 - i]];
        }
        roots
    }";
    folder.write("turn.tn", program);
    let page = |words: &str| -> Outcome<String> {
        folder.succeeds(&format!("explain turn.tn n=100000 {words} --target nvidia --html turn.html"));
        Ok(fs::read_to_string(folder.path("turn.html"))?)
    };
    let text = page("steps=7")?;
    let line = |words: &str| text.lines().find(|line| line.contains(words)).unwrap_or_else(|| panic!("no {words}"));
    assert!(line("x[i] * x[i]").contains(" own0") && line("sqrt(").contains(" own0"));
    assert!(!line("n - 1 - i").contains(" own0") && line("n - 1 - i").contains(" own"));
    let first = line("id=\"step0\"");
    assert!(first.contains(">x <small>f32[100000]") && first.contains("note fused") && !first.contains('↻'));
    assert!(line("↻ 7 rounds").contains("reads"));
    assert!(!page("steps=0")?.contains('↻'));
    folder.refuses("explain turn.tn n=1 --target nvidia --html absent/turn.html", "its folder cannot be opened");
    Ok(())
}

fn the_page_shows_text_as_text(folder: &Folder) -> Outcome {
    let name = if cfg!(windows) { "a&b.tn" } else { "a&b\"><img src=x onerror=alert(1)>.tn" };
    let program = "// </span></style><script>alert(1)</script><!-- &lt;
    pub fn f<n>(x: u32[n]) -> u32 {
        assert(x[0] > 0, \"<img src=x>\");
        let halves = [for i in 0..n => x[i] / 2];
        let mut total = sum(halves);
        for i in 0..n { total = total * total + x[i]; }
        total
    }";
    folder.write(name, program);
    folder.succeeds(&format!("explain '{name}' n=5000 --target nvidia --html f.html"));
    let page = fs::read_to_string(folder.path("f.html"))?;
    assert!(["<img", "<script", "<!--", "&lt;", "a&b"].iter().all(|markup| !page.contains(markup)), "{page}");
    assert!(page.contains("&#60;img src=x&#62;") && page.matches("a&#38;b").count() >= 3, "{page}");
    Ok(())
}

fn ir_text_reads_back(folder: &Folder) -> Outcome {
    let text = folder.succeeds("opt saxpy.tn").out;
    folder.write("saxpy.ir", &text);
    assert_eq!(folder.succeeds("opt saxpy.ir").out, text);
    assert!(folder.succeeds("opt saxpy.ir --until lowered").out.contains("kernel["));
    folder.write("dead.ir", "fn f { %x: i32 = add 1, 2 }");
    assert_eq!(folder.succeeds("opt dead.ir --passes dce").out, "entry fn f {}\n");
    folder.refuses("opt dead.ir --passes dce,polish", "`polish`");
    folder.write("bad.ir", "fn f {\n  %x: i32 = add 1, %y\n}");
    folder.refuses("opt bad.ir", "bad.ir:2:20");
    Ok(())
}

fn a_built_folder_runs(folder: &Folder) -> Outcome {
    folder.succeeds("build saxpy.tn -o all");
    folder.succeeds("build saxpy.tn -o fixed n=2 --target portable");
    fs::remove_file(folder.path("saxpy.tn"))?;
    assert_eq!(folder.succeeds("run all x=[1,2,3]").out, "[2.0, 4.0, 6.0]\n");
    assert_eq!(folder.succeeds("run fixed x=[1,2] gain=-1").out, "[-1.0, -2.0]\n");
    assert!(folder.succeeds("bench all x=[1,2,3]").out.ends_with("on the host's clock\n"));
    folder.refuses("run fixed x=[1,2,3]", "`n` is 2 as compiled");
    folder.refuses("run fixed x=[1,2] --target amd", "holds no plan for `amd`");
    Ok(())
}

fn an_array_may_be_too_large_to_bind(folder: &Folder) -> Outcome {
    let limits = tine::vulkan::Device::best()?.info().limits;
    let program = "pub fn ends<n>(at: i32) -> (i32, i32) {
        let mut a: i32[n, 1024];
        for y in 0..n { for x in 0..1024 { a[y, x ^ at] = y - x; } }
        (a[at, 0], a[n - at, 0])
    }";
    folder.write("ends.tn", program);
    let rows = limits.binding_bytes / 4096 + 1;
    if rows * 4096 > limits.buffer_bytes.min(limits.total_bytes) {
        folder.refuses(&format!("run ends.tn n={rows} at=1"), &format!("it needs {} bytes", rows * 4096));
        return Ok(());
    }
    folder.succeeds("build ends.tn -o usual --target portable");
    folder.succeeds("build ends.tn -o large --target portable --large-arrays");
    folder.refuses(&format!("run usual n={rows} at=1"), "not built for large arrays");
    for (program, rows) in [("ends.tn", rows), ("large", rows), ("large", 9)] {
        assert_eq!(folder.succeeds(&format!("run {program} n={rows} at=1")).out, format!("0\n{}\n", rows - 2));
    }
    Ok(())
}

fn bench_reports_times(folder: &Folder) -> Outcome {
    let program = "pub fn f<n>(x: f32[n]) -> f32[n] {
        let mut t = [for i in 0..n => 2.0 * x[i]];
        for i in 0..n { t[i] += 1.0; }
        t
    }";
    folder.write("f.tn", program);
    folder.write("apart.sch", "forkify(*); map-rest(*);");
    folder.save("x.npy", &Array::from_slice(&[1f32; 1000], &[1000]).unwrap());
    let line = "bench f.tn x=x.npy --schedule apart.sch --json --trace";
    folder.refuses(&format!("{line} absent/t.json"), "its folder cannot be opened");
    let report: Value = serde_json::from_str(&folder.succeeds(&format!("{line} t.json")).out)?;
    for time in [&report["device_us"], &report["call_us"], &report["compile_ms"], &report["kernels"][0]["us"]] {
        assert!(time.is_f64(), "{report}");
    }
    assert_eq!(report["device"], Device::vulkan()?.name());
    let kernels = report["kernels"].as_array().unwrap();
    assert_eq!(Vec::from_iter(kernels.iter().map(|kernel| &kernel["bytes"])), [8000, 8000]);
    let [us, share, copy] = [&kernels[1]["us"], &kernels[1]["share_of_copy"], &report["copy_gb_per_s"]];
    assert!((us.as_f64().unwrap() * share.as_f64().unwrap() * copy.as_f64().unwrap() - 8.0).abs() < 1e-6, "{report}");

    let trace: Value = serde_json::from_slice(&fs::read(folder.path("t.json"))?)?;
    let events = || trace["traceEvents"].as_array().unwrap().iter();
    assert_eq!(events().filter_map(|event| event["ph"].as_str()).collect::<String>(), "MMBEBE");
    assert!(events().filter_map(|event| event["ts"].as_f64()).is_sorted(), "{trace}");
    Ok(())
}

fn a_tuned_schedule_gives_the_same_result(folder: &Folder) -> Outcome {
    let summary = folder.succeeds("tune saxpy.tn x=[1,2,3,4,5] -o fast.sch --budget 3").out;
    assert!(summary.ends_with(" timed\n"), "{summary}");
    assert_eq!(
        folder.succeeds("run saxpy.tn x=[1,2,3,4,5] --schedule fast.sch").out,
        folder.succeeds("run saxpy.tn x=[1,2,3,4,5]").out
    );
    Ok(())
}

fn a_long_sequential_loop_is_reported(folder: &Folder) -> Outcome {
    let program = "pub fn churn(rounds: i32) -> u32 {
        let mut x = 1;
        for _ in 0..rounds { x = x * x + 3; }
        x
    }";
    folder.write("churn.tn", program);
    let ran = folder.succeeds("run churn.tn rounds=200000");
    assert_eq!(ran.out, format!("{}\n", (0..200_000).fold(1u32, |x, _| x.wrapping_mul(x).wrapping_add(3))));
    assert!(ran.err.contains("200000 rounds in order") && ran.err.contains("churn.tn:3:"), "{ran:?}");
    assert_eq!(folder.succeeds("run churn.tn rounds=20").err, "");
    Ok(())
}

fn devices_are_chosen(folder: &Folder) -> Outcome {
    let name = Device::vulkan()?.name().to_string();
    assert!(folder.succeeds("devices").out.contains(&name));
    for choice in ["0", &name.to_uppercase()] {
        assert_eq!(folder.succeeds(&format!("run saxpy.tn x=[4] --device '{choice}'")).out, "[8.0]\n");
    }
    folder.refuses("run saxpy.tn x=[4] --device abacus", &name);
    Ok(())
}

fn samples() -> impl Iterator<Item = PathBuf> {
    common::files("samples", "tn").into_iter().filter(|path| path.parent() == Some(Path::new("samples")))
}

fn each_sample_runs_as_its_comment_says() -> Outcome {
    let folder = Folder::with_samples()?;
    for sample in samples() {
        let text = fs::read_to_string(&sample)?;
        let line = text.lines().find_map(|line| line.strip_prefix("//     tine ")).ok_or("a sample has no command")?;
        let is_size = |word: &str| word.starts_with("rows=") || word.starts_with("cols=");
        let shrunk: Vec<&str> = line.split(' ').map(|word| if is_size(word) { &word[..6] } else { word }).collect();
        assert_eq!(folder.succeeds(&format!("{} --device cpu", shrunk.join(" "))).err, "", "{line}");
    }
    Ok(())
}

fn the_scene_is_as_rendered(_: &Device) -> Outcome {
    let folder = Folder::new();
    fs::copy("samples/scene.tn", folder.path("scene.tn"))?;
    folder.succeeds("run scene.tn rows=512 cols=512 -o scene.png");
    let [new, kept] = [folder.path("scene.png"), "samples/scene.png".into()]
        .map(|path| image::open(path).map(DynamicImage::into_bytes));
    // A ray that grazes an edge may fall on either side of it.
    let differing = new?.iter().zip(kept?).filter(|&(new, kept)| new.abs_diff(kept) > 1).count();
    assert!(differing < 1000, "{differing} values differ");
    Ok(())
}

/// A `tine` block that starts with `// NAME.tn` is saved under that name, and any other must be free of errors.
/// Each command in a `console` block must print what follows it, where `...` stands for any text.
fn examples_hold(page: &Path) -> Outcome {
    let (folder, text) = (Folder::with_samples()?, fs::read_to_string(page)?);
    for (language, block) in common::code_blocks(&text) {
        let name = block
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("// "))
            .filter(|name| name.ends_with(".tn") || name.ends_with(".sch"));
        match (language, name) {
            ("tine" | "sch", Some(name)) => folder.write(name, block),
            ("tine", None) => {
                folder.write("example.tn", block);
                folder.succeeds("check example.tn");
            }
            ("console", _) => {
                for example in format!("\n{block}").split("\n$ tine ").skip(1) {
                    let (line, wanted) = example.split_once('\n').unwrap_or((example, ""));
                    let ran = folder.run_with(line, &[]);
                    let said = ran.err.lines().filter(|line| !line.starts_with("warning: no Vulkan device"));
                    let said = said.chain(ran.out.lines()).map(str::trim_end).collect::<Vec<_>>().join("\n");
                    assert!(matches(&said, wanted), "`tine {line}` printed:\n{said}");
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn matches(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return text == pattern };
    text.strip_prefix(start)
        .is_some_and(|text| (0..=text.len()).any(|at| text.get(at..).is_some_and(|text| matches(text, rest))))
}

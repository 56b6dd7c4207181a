//! Plans as files, and the checks that stand between them and the driver.

use std::fs;

use tine_vulkan::plan::Operator::Add;
use tine_vulkan::plan::{Access, Buffer, Bundle, Capabilities, Expr, Feature, MatrixShape, Plan, Step};
use tine_vulkan::{Error, Scalar};

use crate::plans::*;
use crate::{assert_fails, kernels};

tests![
    survives_files_and_replaces_an_old_bundle,
    keeps_deep_expressions_and_awkward_names,
    detects_damage_to_any_byte,
    refuses_another_version,
    refuses_ids_out_of_range,
    names_what_a_device_lacks
];

type Edit = fn(&mut Plan);

fn survives_files_and_replaces_an_old_bundle() {
    let folder = tempfile::tempdir().unwrap();
    let old = Bundle::new(vec![Plan { target: "amd".into(), ..checked_add() }, add_until()]).unwrap();
    old.save(&folder).unwrap();
    assert_eq!(Bundle::load(&folder).unwrap(), old);
    fs::write(folder.path().join("own.spv"), "").unwrap();
    let new = Bundle::new(vec![add()]).unwrap();
    new.save(&folder).unwrap();
    assert_eq!(Bundle::load(&folder).unwrap(), new);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    assert!(matches!(Bundle::load(folder.path().join("none")), Err(Error::Io { .. })));
}

fn keeps_deep_expressions_and_awkward_names() {
    let mut plan = add();
    plan.kernels[0].name = "../a \"b\"\n\\é".into();
    plan.steps.push(Step::Set { var: COUNTER, value: (0..200).fold(N, |sum, _| op(sum, Add, M)) });
    let (bundle, folder) = (Bundle::new(vec![plan]).unwrap(), tempfile::tempdir().unwrap());
    bundle.save(&folder).unwrap();
    assert_eq!(Bundle::load(&folder).unwrap(), bundle);
}

fn detects_damage_to_any_byte() {
    let bundle = Bundle::new(vec![add()]).unwrap();
    let mut files = bundle.to_files();
    for file in 0..files.len() {
        for place in 0..files[file].1.len() {
            let mut damaged = files.clone();
            damaged[file].1[place] ^= 1;
            assert!(matches!(Bundle::from_files(&damaged), Err(Error::InvalidPlan(_))), "flip at {place}");
            damaged[file].1.truncate(place);
            assert!(matches!(Bundle::from_files(&damaged), Err(Error::InvalidPlan(_))), "cut at {place}");
        }
    }
    assert_fails(Bundle::from_files(&files[1..]), ".spv is missing");
    files[1].1 = String::from_utf8_lossy(&files[1].1).replace(',', ",\r\n  ").into_bytes();
    assert_eq!(Bundle::from_files(&files).unwrap(), bundle);
}

fn refuses_another_version() {
    assert_fails(Bundle::from_files(&[("plan.json", r#"{"format": 2, "new": []}"#)]), "format version 2");
}

fn refuses_ids_out_of_range() {
    let cases: [(Edit, &str); 14] = [
        (|plan| plan.steps.push(Step::Set { var: 4, value: N }), "no variable 4"),
        (|plan| plan.steps.push(Step::Loop { body: Vec::new(), again: Expr::Var(4) }), "names a variable"),
        (|plan| plan.steps.push(Step::Loop { body: vec![allocate(Buffer(4), N)], again: N }), "no buffer 4"),
        (|plan| plan.steps.push(dispatch(1, &[X, OUT], N, K)), "no kernel 1"),
        (|plan| plan.steps.push(dispatch(0, &[X], N, K)), "does not match the kernel"),
        (|plan| plan.steps.push(Step::Fail { failure: 1, values: Vec::new() }), "no failure 1"),
        (|plan| plan.status = Some(Buffer(9)), "no buffer 9"),
        (|plan| plan.inputs.clear(), "inputs do not match"),
        (|plan| plan.outputs[0].padded_axis = Some(2), "no axis 2"),
        (|plan| plan.signature.results[0].axes[0] = K, "names a size"),
        (|plan| plan.var_count = u32::MAX, "too many"),
        (|plan| plan.kernels[0].spirv.truncate(6), "not a module"),
        (|plan| plan.kernels[0].spirv[1] = 0x0001_0600, "not a module"),
        (|plan| plan.kernels[0].subgroup_size = Some(128), "whole subgroups"),
    ];
    for (edit, expected) in cases {
        let mut plan = add();
        edit(&mut plan);
        assert_fails(Bundle::new(vec![plan]), expected);
    }
    assert_fails(Bundle::new(Vec::new()), "at least one plan");
}

fn names_what_a_device_lacks() {
    let capabilities = Capabilities {
        features: vec![Feature::Int64],
        subgroup_sizes: vec![8],
        matrices: Vec::new(),
        max_group_size: 128,
        shared_bytes: 16 << 10,
        push_constant_bytes: 128,
        storage_buffers: 4,
        cuts_loops: true,
    };
    let fit = |edit: Edit| {
        let mut plan = Plan { cuts_loops: false, ..add() };
        edit(&mut plan);
        plan.check_fit(&capabilities, "this device")
    };
    fit(|plan| plan.kernels[0].bindings = [[Access::Read; 4], [Access::Uniform; 4]].concat()).unwrap();
    assert_fails(fit(|plan| plan.kernels[0].features = vec![Feature::Int64, Feature::Float64]), "shaderFloat64");
    assert_fails(fit(|plan| plan.kernels[0].subgroup_size = Some(32)), "subgroups of 32");
    const BYTES: MatrixShape =
        MatrixShape { operands: [Scalar::I8; 2], total: Scalar::I32, rows: 4, columns: 8, depth: 32 };
    assert_fails(fit(|plan| plan.kernels[0].matrices = vec![BYTES]), "matrices for `i32 += i8[4, 32] * i8[32, 8]`");
    assert_fails(fit(|plan| plan.kernels[0].group_size = 256), "256 invocations");
    assert_fails(fit(|plan| plan.kernels[0].shared_bytes = 20_000), "20000 bytes of shared memory");
    assert_fails(fit(|plan| plan.kernels[0].push_constant_words = 33), "132 bytes of push constants");
    assert_fails(fit(|plan| plan.kernels[0].bindings = vec![Access::Read; 5]), "5 storage buffers");
    assert_fails(fit(|plan| plan.kernels[0] = kernels::count()), "long loops");
}

//! The built-ins that are written in Tine. Each is compiled when it is first needed, and then copied to each use.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::{Traits, fuse_multiply_adds, lower_regions, word_type};
use crate::check::{Request, check};
use crate::interpret::fold;
use crate::ir::*;
use crate::passes::scalar::inline::{inline_all, splice_function};
use crate::passes::scalar::{clean_up, unroll};
use crate::source::Sources;

const SOURCE: &str = include_str!("../../prelude.tn");

/// Appends a `pub fn` of the prelude, lowered, for operands of one float type.
pub(super) fn call(b: &mut Builder, name: &'static str, args: &[ValueId], traits: Traits) -> ValueId {
    type Key = (&'static str, Scalar, Traits);
    static COMPILED: LazyLock<Mutex<FastMap<Key, Arc<Function>>>> = LazyLock::new(Mutex::default);
    // Compiling one function may call for another, so the lock is not held meanwhile.
    let compiled = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (name, b.func.ty(args[0]), traits);
    let known = compiled().get(&key).cloned();
    let callee = known.unwrap_or_else(|| {
        let callee = Arc::new(compile(name, key.1, traits));
        compiled().insert(key, callee.clone());
        callee
    });

    let body = &callee[callee.body];
    let mut map = ValueMap::default();
    map.set_all(&body.params, args);
    for &inst in &body.insts {
        // Nothing folds after lowering, and a constant divisor decides much of a division.
        let Inst { op, args, results, .. } = &callee[inst];
        let constant =
            |&arg: &ValueId| if map.contains(arg) { b.func.as_const(map.get(arg)) } else { callee.as_const(arg) };
        if let (Some(args), &[result]) = (args.iter().map(constant).collect::<Option<Vec<_>>>(), &results[..])
            && let Some(folded) = fold(op, &args, callee.ty(result))
        {
            map.set(result, b.constant(folded));
            continue;
        }
        let copy = b.import(&callee, inst, &mut map);
        // The prelude's spans mean nothing among the program's files.
        for inner in b.func.walk_insts(&[copy]).collect::<Vec<_>>() {
            b.func[inner].origin = b.origin.clone();
        }
    }
    map.get(body.yields[0])
}

/// Gives a function that has no array, and yields its result.
fn compile(name: &str, ty: Scalar, traits: Traits) -> Function {
    let module = inlined(name, ty, traits);
    let callee = &module.functions[module.entry];

    // With a variable for the result, `mem2reg` leaves one store of it, at the end.
    let mut func = Function::new(name);
    let body = func.body;
    let params: Values = callee[callee.body].params.iter().map(|_| func.add_param(body, ty)).collect();
    let mut b = Builder::new(&mut func, body);
    let [output, variable] = [Storage::Output(0), Storage::Local].map(|storage| b.array(name, storage, ty, &[]));
    splice_function(&mut b, callee, &params, &[variable]);
    let result = b.load(variable, &[]);
    b.store(output, &[], result);

    func.rewrite(|b, inst| matches!(b.func[inst].op, Op::Check(_)).then(Values::new));
    // Unrolling a loop may give the next a constant length.
    loop {
        clean_up(&mut func);
        if !func.rewrite(|b, inst| unroll::const_counts(b.func, inst).map(|_| unroll::unroll(b, inst))) {
            break;
        }
    }
    fuse_multiply_adds(&mut func);
    lower_regions(&mut func, &[body], traits);

    let store = func[body].insts.pop().expect("the result is stored");
    func[body].yields = func[store].args[1..].into();
    func.remove(func.def_inst(output).expect("an array has a declaration"));
    func
}

fn inlined(name: &str, ty: Scalar, traits: Traits) -> Module {
    let text = SOURCE.replace("Float", ty.name()).replace("Bits", word_type(ty, false).name());
    let mut sources = Sources::default();
    let text = text.replace("FUSES_FMA", &traits.fuses_fma.to_string());
    let file = sources.add("prelude", text.replace("TRUSTS_EDGES", &traits.trusts_edges.to_string()));
    let request = Request { entry: Some(name.into()), ..Request::default() };
    let checked = check(&mut sources, file, &request);
    let mut module = checked.unwrap_or_else(|errors| panic!("{}", errors[0].render(&sources, false))).module;
    for id in module.functions.ids() {
        let func = &mut module.functions[id];
        let named = |native: &Native| func.name.strip_prefix("native_") == Some(native.name());
        if let Some(native) = Native::ALL.into_iter().find(named) {
            let operation = func.walk(func.body).find(|&inst| matches!(func[inst].op, Op::Unary(_) | Op::Binary(_)));
            func[operation.expect("it holds one operation")].op = Op::Native(native);
        }
    }
    inline_all(&mut module, |_| ()).expect("the prelude is small");
    module
}

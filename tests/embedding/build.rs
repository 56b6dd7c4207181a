use tine::{Compiler, Embedding, Target};

fn main() {
    let embedding = Embedding::new("src/awkward.tn").target(Target::portable());
    embedding.clone().size("k", 2).write();
    embedding.size("k", 3).compiler(Compiler::new().entry("windows")).output("three.rs").write();
}

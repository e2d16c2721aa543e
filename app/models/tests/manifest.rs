//! `Model::all` passes over a model without files, so a slip in the manifest would hide one.

use models::Model;

#[test]
fn every_model_has_files_for_this_machine_but_cuda_which_is_for_x86_alone() {
    let lacking = usize::from(cfg!(not(target_arch = "x86_64")));
    assert_eq!(Model::all().count() + lacking, Model::OcrCyrillic as usize + 1);
}

// A kernel of each version moves to each version. The compiler's own call stays.
// RUN: xlatool migrate %s --to typed-ffi -o %t.4 && xlatool verify %t.4
// RUN: FileCheck %s --check-prefixes TO4,CHECK < %t.4
// RUN: xlatool migrate %s --to unified -o %t.3 && xlatool verify %t.3
// RUN: FileCheck %s --check-prefixes TO3,CHECK < %t.3
// RUN: xlatool migrate %s --to status-returning -o %t.2 && xlatool verify %t.2
// RUN: FileCheck %s --check-prefixes TO2,CHECK < %t.2
// RUN: xlatool migrate %s --to original --allow-lossy -o %t.1 && xlatool verify %t.1
// RUN: FileCheck %s --check-prefixes TO1,CHECK < %t.1
// RUN: not xlatool migrate %s --to original 2>&1 | FileCheck %s --check-prefix LOSSY
// RUN: not xlatool migrate %s --check
// RUN: xlatool migrate %t.4 --check
// A second migration starts from the kernels, so it stacks no trampolines.
// RUN: xlatool migrate %t.2 --to typed-ffi | FileCheck %s --check-prefixes TO4,CHECK

// TO4: {{^ +}}%a = {{.*}}@first({{.*}}api_version = 4 : i32{{.*}}xlatool.v1.api_version = 1
// TO4: {{^ +}}%b = {{.*}}@second({{.*}}api_version = 4 : i32{{.*}}xlatool.v1.api_version = 2
// TO4: {{^ +}}%c = {{.*}}@third({{.*}}api_version = 4 : i32{{.*}}opaque = "2.5"{{.*}}xlatool.v1.api_version = 3
// TO4: {{^ +}}%d = {{.*}}@fourth({{.*}}api_version = 4 : i32

// TO3: {{^ +}}%a = {{.*}}@first__xlatool1_v1_{{[0-9a-f]+}}({{.*}}api_version = 3 : i32
// TO3: {{^ +}}%b = {{.*}}@second__xlatool1_v2_{{[0-9a-f]+}}({{.*}}api_version = 3 : i32
// TO3: {{^ +}}%c = {{.*}}@third({{.*}}api_version = 3 : i32
// TO3: {{^ +}}%d = {{.*}}@fourth__xlatool1_v4_{{[0-9a-f]+}}({{.*}}api_version = 3 : i32

// TO2: {{^ +}}%a = {{.*}}@first__xlatool1_v1_{{[0-9a-f]+}}({{.*}}api_version = 2 : i32
// TO2: {{^ +}}%b = {{.*}}@second({{.*}}api_version = 2 : i32
// TO2: {{^ +}}%c = {{.*}}@third__xlatool1_v3_{{[0-9a-f]+}}({{.*}}api_version = 2 : i32
// TO2: {{^ +}}%d = {{.*}}@fourth__xlatool1_v4_{{[0-9a-f]+}}({{.*}}api_version = 2 : i32

// TO1: {{^ +}}%a = {{.*}}@first(
// TO1: {{^ +}}%b = {{.*}}@second__xlatool1_v2_{{[0-9a-f]+}}(
// TO1: {{^ +}}%c = {{.*}}@third__xlatool1_v3_{{[0-9a-f]+}}(
// TO1: {{^ +}}%d = {{.*}}@fourth__xlatool1_v4_{{[0-9a-f]+}}(

// CHECK: {{^ +}}%e = {{.*}}@Sharding(%d) :
// LOSSY: `second` cannot move to version 1

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = stablehlo.custom_call @first(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %b = stablehlo.custom_call @second(%a) {api_version = 2 : i32} : (tensor<2xf32>) -> tensor<2xf32>
  %c = stablehlo.custom_call @third(%b) {api_version = 3 : i32, backend_config = "2.5"} : (tensor<2xf32>) -> tensor<2xf32>
  %d = stablehlo.custom_call @fourth(%c) {api_version = 4 : i32, backend_config = {by = 2.5 : f32}} : (tensor<2xf32>) -> tensor<2xf32>
  %e = stablehlo.custom_call @Sharding(%d) : (tensor<2xf32>) -> tensor<2xf32>
  return %e : tensor<2xf32>
}

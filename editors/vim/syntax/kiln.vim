" Vim syntax for kiln source.
"
" Only and, or and not are reserved. Any other word may be a name, so it is a keyword only where
" what follows could not follow a name. Of two matches at one place, the later wins.
if exists("b:current_syntax")
  finish
endif

syntax case match

syntax match kilnOperator "\v[-+*/%&|^~<>=!]"
syntax keyword kilnWordOperator and or not
syntax match kilnCall "\v<\h\w*\ze\s*\("
syntax match kilnField "\v\.\h\w*"
syntax match kilnNumber "\v(<\d+\.?\d*|\.\d+)([eE][-+]?\d+)?([KMG]i)?"
syntax match kilnNumber "\v<0[xX]\x*\.?\x*([pP][-+]?\d+)?"
syntax match kilnConstant "\v<(true|false|inf|nan|pi)>"

syntax match kilnType "\v\c<(bool|i8|i16|i32|i64|u8|u16|u32|u64|f16|f32|f64|bf16|f8e4m3|f8e5m2|c64|c128)>"
syntax match kilnType "\v\c<(u?int(8|16|32|64)|float(16|32|64)|bfloat16|complex(64|128))>"
syntax match kilnType "\v<T>"

syntax match kilnBuiltin "\v<(where|bitcast|cdiv)\ze\s*\("
syntax match kilnTransform "\v<(jvp|vjp|batch|check)\ze\s*\("
syntax match kilnReduction "\v<(sum|prod|max|min|any|all|xor_sum|argmax|argmin|mean|var)\ze\s*\("
syntax match kilnReduction "\v<(cumsum|cumprod|cummax|cummin)\ze\s*\("

let s:operand = '\ze(\s+((and|or|for)>)@!(\w|\.\d|-\S)|\s*["({~])'
execute 'syntax match kilnConditional /\v<(if|else)' . s:operand . '/'
execute 'syntax match kilnRepeat /\v<(for|while|grid)' . s:operand . '/'
execute 'syntax match kilnStatement /\v<(return|require|assert|tune|in|view|local)' . s:operand . '/'
execute 'syntax match kilnStatement /\v<(with|at|pack)' . s:operand . '/'
unlet s:operand

syntax match kilnModifier "\v<inout\ze\s+\h"
syntax match kilnModifier "\v<strides\ze\s*\["
syntax match kilnModifier "\v<edge\s+(clamp|mirror|wrap|zero)>"
syntax match kilnImport "\v<import\ze\s*\""
syntax match kilnKeyword "\v<(fn|kernel|export|alias)\ze\s+\h" nextgroup=kilnName skipwhite
syntax match kilnKeyword "\v<const\ze\s+\h"
syntax match kilnKeyword "\v<struct\ze\s+\h" nextgroup=kilnStruct skipwhite
syntax match kilnName "\v\h\w*" contained
syntax match kilnStruct "\v\h\w*" contained

syntax region kilnString start=/"/ skip=/\\["\\]/ end=/"/ oneline contains=kilnEscape
syntax match kilnEscape /\\["\\]/ contained
syntax match kilnComment "#.*" contains=kilnTodo,@Spell
syntax keyword kilnTodo TODO FIXME contained

highlight default link kilnBuiltin Function
highlight default link kilnCall Function
highlight default link kilnComment Comment
highlight default link kilnConditional Conditional
highlight default link kilnConstant Constant
highlight default link kilnEscape SpecialChar
highlight default link kilnImport Include
highlight default link kilnKeyword Keyword
highlight default link kilnModifier StorageClass
highlight default link kilnName Function
highlight default link kilnNumber Number
highlight default link kilnOperator Operator
highlight default link kilnReduction Keyword
highlight default link kilnRepeat Repeat
highlight default link kilnStatement Statement
highlight default link kilnString String
highlight default link kilnStruct Type
highlight default link kilnTodo Todo
highlight default link kilnTransform Keyword
highlight default link kilnType Type
highlight default link kilnWordOperator Keyword

let b:current_syntax = "kiln"

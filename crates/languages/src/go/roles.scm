(binary_expression) @operation
(assignment_statement) @operation @assignment @definition
(unary_expression) @unary
(if_statement condition: (_) @condition) @branch
(for_clause condition: (_) @condition)
(for_statement (binary_expression) @condition)
(expression_case value: (_) @case) @branch
[(argument_list) (expression_list)] @list
(literal_value) @collection
(call_expression function: (_) @callee) @call
(selector_expression field: (_) @member) @access
(function_declaration name: (_) @label parameters: (_) @parameters)
(method_declaration parameters: (_) @parameters)
(parameter_declaration name: (_) @binding)
(var_spec name: (_) @binding)
[(var_spec value: (_)) (const_spec value: (_))] @definition
(short_var_declaration left: (_) @binding) @definition
(range_clause left: (_) @binding right: (_) @iterable)
(_ right: (expression_list (_) @value))
(_ value: (expression_list (_) @value))
(argument_list (_) @value)
(binary_expression (_) @value)
(index_expression index: (_) @index)
(slice_expression start: (_) @index)
(slice_expression end: (_) @index)
(return_statement (expression_list (_) @result))
[(int_literal) (float_literal)] @number
[(interpreted_string_literal) (raw_string_literal)] @text
(statement_list) @block
(for_statement) @loop
(statement_list (_) @statement)
(if_statement alternative: (if_statement) @lone)

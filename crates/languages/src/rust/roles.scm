[(binary_expression) (compound_assignment_expr) (range_expression)] @operation
(unary_expression) @unary
(if_expression condition: (_expression) @condition) @branch
(match_arm pattern: (_) @case) @branch
(array_expression) @collection
(parameters) @parameters
[(let_declaration) (const_item) (static_item) (assignment_expression) (compound_assignment_expr)] @definition
(while_expression condition: (_expression) @condition)
(match_pattern condition: (_) @condition)
[(arguments) (tuple_expression) (tuple_pattern)] @list
(call_expression function: (_) @callee) @call
(field_expression field: (_) @member) @access
(scoped_identifier name: (_) @member)
(scoped_identifier path: (_) @label)
(macro_invocation macro: (_) @label)
(function_item name: (_) @label)
(parameter pattern: (_) @binding)
(closure_parameters) @binding
(let_declaration pattern: (_) @binding)
(let_declaration value: (_) @value)
(let_condition pattern: (_) @binding)
(match_arm pattern: (_) @binding value: (_) @value)
(for_expression pattern: (_) @binding value: (_) @iterable)
(assignment_expression right: (_) @value) @assignment
(compound_assignment_expr right: (_) @value)
(const_item value: (_) @value)
(field_initializer value: (_) @value)
(arguments (_expression) @value)
(binary_expression (_) @value)
(index_expression (_) . (_) @index)
(range_expression (_) @index)
(return_expression (_) @result)
(block (_expression) @result .)
(closure_expression body: (_) @result)
[(integer_literal) (float_literal)] @number
[(string_literal) (raw_string_literal)] @text
(block) @block
[(for_expression) (while_expression) (loop_expression)] @loop
[(const_item) (static_item) (const_block) (type_arguments) (array_type) (enum_item)] @constant
(function_item (function_modifiers "const")) @constant
(array_expression length: (_) @constant)
(block [(expression_statement) (let_declaration) (_expression)] @statement)
(match_arm value: (_) @lone)
(closure_expression body: (_) @lone)

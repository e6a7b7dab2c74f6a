(binary_expression) @operation
(assignment_expression right: (_) @value) @operation @assignment @definition
(unary_expression) @unary
(if_statement condition: (_ (_) @condition)) @branch
(while_statement condition: (_ (_) @condition))
(for_statement condition: (_) @condition)
(ternary_expression condition: (_) @condition) @branch
(_ (switch_label (_) @case)) @branch
(argument_list) @list
[(array_initializer) (element_value_array_initializer)] @collection
(method_invocation name: (_) @member) @call
(field_access field: (_) @member) @access
(method_declaration name: (_) @label)
(formal_parameters) @parameters
(formal_parameter name: (_) @binding)
(variable_declarator name: (_) @binding)
(variable_declarator value: (_) @value) @definition
(enhanced_for_statement name: (_) @binding value: (_) @iterable)
(argument_list (_) @value)
(binary_expression (_) @value)
(array_access index: (_) @index)
(return_statement (_) @result)
[(decimal_integer_literal) (decimal_floating_point_literal)] @number
(string_literal) @text
[(block) (constructor_body)] @block
[(for_statement) (enhanced_for_statement) (while_statement) (do_statement)] @loop
(catch_clause) @handler
(block (statement) @statement)
(constructor_body (statement) @statement)
(switch_block_statement_group (statement) @statement)
(if_statement consequence: (_) @lone)
(if_statement alternative: (_) @lone)
(for_statement body: (_) @lone)
(enhanced_for_statement body: (_) @lone)
(while_statement body: (_) @lone)
(do_statement body: (_) @lone)
(switch_rule [(expression_statement) (throw_statement)] @lone)

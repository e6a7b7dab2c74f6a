[(binary_expression) (augmented_assignment_expression)] @operation
(unary_expression) @unary
(if_statement condition: (_ (_) @condition)) @branch
(while_statement condition: (_ (_) @condition))
(ternary_expression condition: (_) @condition) @branch
(switch_case value: (_) @case) @branch
(arguments) @list
(array) @list @collection
(object) @collection
(call_expression function: (_) @callee) @call
(member_expression property: (_) @member) @access
(function_declaration name: (_) @label)
(formal_parameters) @binding @parameters
(arrow_function parameter: (_) @binding @parameters)
(variable_declarator name: (_) @binding)
(variable_declarator value: (_) @value) @definition
(for_in_statement left: (_) @binding right: (_) @iterable)
(assignment_expression right: (_) @value) @assignment @definition
(augmented_assignment_expression right: (_) @value) @definition
(arguments (_) @value)
(pair value: (_) @value)
(binary_expression (_) @value)
(subscript_expression index: (_) @index)
(return_statement (_) @result)
(arrow_function body: (expression) @result)
(number) @number
[(string) (template_string)] @text
(statement_block) @block
[(for_statement) (for_in_statement) (while_statement) (do_statement)] @loop
(catch_clause) @handler
(statement_block (statement) @statement)
(switch_case body: (_) @statement)
(switch_default body: (_) @statement)
(program [(expression_statement) (if_statement) (for_statement) (for_in_statement) (while_statement) (try_statement)] @statement)
(if_statement consequence: (_) @lone)
(else_clause (statement) @lone)
(for_statement body: (_) @lone)
(for_in_statement body: (_) @lone)
(while_statement body: (_) @lone)
(arrow_function body: (expression) @lone)

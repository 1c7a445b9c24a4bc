controllers:
    resource: ../src/
    type: annotation

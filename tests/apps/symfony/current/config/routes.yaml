controllers:
    resource: { path: ../src/, namespace: App }
    type: attribute

AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  streamgenre's classification service. CloudFront and API Gateway lead to a Lambda function,
  which classifies on SageMaker and keeps tracks in S3, DynamoDB and OpenSearch.

Parameters:
  Repository:
    Type: String
    Default: streamgenre
    Description: The ECR repository, in this account and region, that holds the image.
  ImageTag:
    Type: String
  ModelKey:
    Type: String
    Default: ""
    AllowedPattern: "(models/.+)?"
    Description: A training job's model.tar.gz in the bucket. Empty means the default model.
  EndpointInstanceType:
    Type: String
    Default: ml.c6i.large
  SearchInstanceType:
    Type: String
    Default: t3.small.search

Conditions:
  HasModel: !Not [!Equals [!Ref ModelKey, ""]]

Resources:
  Token:
    Type: AWS::SecretsManager::Secret
    Properties:
      Description: streamgenre's API token
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Prefix: uploads/, ExpirationInDays: 1, Status: Enabled}
      CorsConfiguration: # the signature of each form is what lets it in
        CorsRules:
          - {AllowedMethods: [POST], AllowedOrigins: ["https://*.cloudfront.net"]}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # With no policy of its own, it admits only signed requests that IAM allows.
  Search:
    Type: AWS::OpenSearchService::Domain
    DeletionPolicy: Delete # the index is rebuilt from the table
    UpdateReplacePolicy: Delete
    Properties:
      EngineVersion: OpenSearch_3.1
      ClusterConfig: {InstanceCount: 1, InstanceType: !Ref SearchInstanceType}
      EBSOptions: {EBSEnabled: true, VolumeSize: 10, VolumeType: gp3}
      EncryptionAtRestOptions: {Enabled: true}
      NodeToNodeEncryptionOptions: {Enabled: true}
      DomainEndpointOptions: {EnforceHTTPS: true, TLSSecurityPolicy: Policy-Min-TLS-1-2-2019-07}

  ImageAndLogs:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ecr:GetAuthorizationToken # it has no narrower resource
            Resource: "*"
          - Effect: Allow
            Action: [ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
            Resource: !Sub arn:${AWS::Partition}:ecr:${AWS::Region}:${AWS::AccountId}:repository/${Repository}
          - Effect: Allow
            Action: [logs:CreateLogGroup, logs:CreateLogStream, logs:DescribeLogStreams, logs:PutLogEvents]
            Resource: !Sub arn:${AWS::Partition}:logs:${AWS::Region}:${AWS::AccountId}:log-group:/aws/sagemaker/*

  TrainingRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: sagemaker.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref ImageAndLogs]
      Policies:
        - PolicyName: train
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - {Effect: Allow, Action: s3:GetObject, Resource: !Sub "${Bucket.Arn}/training/*"}
              - {Effect: Allow, Action: s3:PutObject, Resource: !Sub "${Bucket.Arn}/models/*"}

  EndpointRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: sagemaker.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: [!Ref ImageAndLogs]
      Policies:
        - PolicyName: classify
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:GetObject
                Resource: [!Sub "${Bucket.Arn}/uploads/*", !Sub "${Bucket.Arn}/models/*"]

  Model:
    Type: AWS::SageMaker::Model
    Properties:
      ExecutionRoleArn: !GetAtt EndpointRole.Arn
      PrimaryContainer:
        Image: !Sub ${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/${Repository}:${ImageTag}
        ModelDataUrl: !If [HasModel, !Sub "s3://${Bucket}/${ModelKey}", !Ref AWS::NoValue]
        Environment:
          AWS_DEFAULT_REGION: !Ref AWS::Region
          STREAMGENRE_AWS_BUCKET: !Ref Bucket

  EndpointConfig:
    Type: AWS::SageMaker::EndpointConfig
    Properties:
      ProductionVariants:
        - VariantName: main
          ModelName: !GetAtt Model.ModelName
          InstanceType: !Ref EndpointInstanceType
          InitialInstanceCount: 1

  Endpoint:
    Type: AWS::SageMaker::Endpoint
    Properties:
      EndpointConfigName: !GetAtt EndpointConfig.EndpointConfigName

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties: {RetentionInDays: 30}

  FunctionRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: library
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [s3:DeleteObject, s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub ${Bucket.Arn}/audio/*
                  - !Sub ${Bucket.Arn}/timelines/*
                  - !Sub ${Bucket.Arn}/uploads/*
              # Without this, S3 reports a missing upload as a refusal.
              - {Effect: Allow, Action: s3:ListBucket, Resource: !GetAtt Bucket.Arn}
              - Effect: Allow
                Action: [dynamodb:DeleteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Scan]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [es:ESHttpDelete, es:ESHttpGet, es:ESHttpHead, es:ESHttpPost, es:ESHttpPut]
                Resource: !Sub ${Search.Arn}/*
              - {Effect: Allow, Action: sagemaker:InvokeEndpoint, Resource: !Ref Endpoint}
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt FunctionLogs.Arn

  Function:
    Type: AWS::Lambda::Function
    Properties:
      PackageType: Image
      Code:
        ImageUri: !Sub ${AWS::AccountId}.dkr.ecr.${AWS::Region}.${AWS::URLSuffix}/${Repository}:${ImageTag}
      ImageConfig:
        EntryPoint: [python, -m, awslambdaric]
        Command: [streamgenre.server.aws_lambda.handler]
      Role: !GetAtt FunctionRole.Arn
      MemorySize: 2048
      Timeout: 30 # as long as API Gateway waits
      LoggingConfig: {LogGroup: !Ref FunctionLogs}
      Environment:
        Variables:
          STREAMGENRE_SERVER_TOKEN: !Sub "{{resolve:secretsmanager:${Token}}}"
          STREAMGENRE_SERVER_MAX_MIB: "128"
          STREAMGENRE_SERVER_MAX_MINUTES: "60"
          STREAMGENRE_AWS_BUCKET: !Ref Bucket
          STREAMGENRE_AWS_TABLE: !Ref Table
          STREAMGENRE_AWS_SEARCH_URL: !Sub https://${Search.DomainEndpoint}:443
          STREAMGENRE_AWS_SAGEMAKER_ENDPOINT: !GetAtt Endpoint.EndpointName

  Api:
    Type: AWS::ApiGatewayV2::Api
    Properties: {Name: !Ref AWS::StackName, ProtocolType: HTTP}

  Integration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt Function.Arn
      PayloadFormatVersion: "2.0"

  # The function checks the token, so that the page itself loads without one.
  Route:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: $default
      Target: !Sub integrations/${Integration}

  Stage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref Api
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings: {ThrottlingBurstLimit: 100, ThrottlingRateLimit: 50}

  ApiMayInvoke:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref Function
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  Distribution:
    Type: AWS::CloudFront::Distribution
    Properties:
      DistributionConfig:
        Enabled: true
        HttpVersion: http2
        Origins:
          - Id: api
            DomainName: !Sub ${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
            CustomOriginConfig: {OriginProtocolPolicy: https-only, OriginSSLProtocols: [TLSv1.2]}
        DefaultCacheBehavior:
          TargetOriginId: api
          ViewerProtocolPolicy: https-only
          AllowedMethods: [DELETE, GET, HEAD, OPTIONS, PATCH, POST, PUT]
          # AWS's CachingDisabled, because results are private, and AllViewerExceptHostHeader.
          CachePolicyId: 4135ea2d-6df8-44a3-9df3-4b5a84be39ad
          OriginRequestPolicyId: b689b0a8-53d0-40ab-baf2-68738e2966ac

Outputs:
  Url: {Value: !Sub "https://${Distribution.DomainName}/"}
  TokenSecret: {Value: !Ref Token}
  BucketName: {Value: !Ref Bucket}
  TrainingRoleArn: {Value: !GetAtt TrainingRole.Arn}
